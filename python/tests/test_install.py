import os
import subprocess
import sys

import pytest
import warpas
from warpas._routes import nvrtc


def fake_cupy(folder, version):
    """A release that has a `compiler` with none of today's names."""
    (folder / "cupy/cuda").mkdir(parents=True)
    (folder / "cupy/__init__.py").write_text(f"__version__ = '{version}'")
    (folder / "cupy/cuda/__init__.py").write_text("compiler = None")


def python(folder, code):
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("version", ["99.0.0", "14.0.0"])
@pytest.mark.parametrize("code", ["import cupy; warpas.install({})", "warpas.install({}); import cupy"])
def test_an_unknown_version_works_as_before_and_is_named_at_the_end(tmp_path, version, code):
    fake_cupy(tmp_path, version)
    run = python(tmp_path, "import warpas; " + code.format(""))
    assert run.returncode == 0 and "CuPy: not routed: warpas does not know" in run.stderr
    run = python(tmp_path, "import warpas; " + code.format("strict=True"))
    assert run.returncode == 1 and "RoutingError: CuPy cannot be routed" in run.stderr
    assert not os.listdir(os.environ["TMPDIR"])


def test_installing_imports_no_framework():
    with pytest.raises(warpas.Error, match="has not been called"):
        warpas.report()
    warpas.install()
    warpas.install()
    assert not {"cupy", "cuda.core", "numba", "triton", "torch", "jax"} & sys.modules.keys()
    assert warpas.report() == warpas.Report((), (), {})
    with pytest.raises(warpas.Error, match="strict=False"):
        warpas.install(strict=True)


@pytest.mark.parametrize(
    ("given", "carried_over"),
    [
        ("-ftz=true -I /include -DG", ""),
        ("--fmad=false --use_fast_math", "--fmad=false"),
        ("-fmad false --maxrregcount 32", "--maxrregcount=32 --fmad=false"),
        ("-G -lineinfo", "--device-debug"),
        ("--dopt on -G", "--generate-line-info"),
        ("-Xptxas -dlcm=cg --ptxas-options=-O1 -w", "--disable-warnings -dlcm=cg -O1"),
        ("-rdc=false --gpu-architecture sm_80", ""),
    ],
)
def test_the_options_of_nvrtc(given, carried_over):
    plan = nvrtc.plan([*given.split(), "-arch=sm_90a"], (12, 8))
    assert (plan.target, plan.obstacle) == ("sm_90a", None)
    assert plan.for_warpas == ("--cuda-release=12.8", *carried_over.split())
    assert [word for word in plan.for_nvrtc if "arch" in word] == ["--gpu-architecture=compute_90a"]


@pytest.mark.parametrize("given", ["-rdc=true", "-rdc true", "-dc", "-ewp", "-dlto", "-arch=compute_90"])
def test_what_nvrtc_keeps(given):
    assert nvrtc.plan(["-arch=sm_90", *given.split()], (13, 0)).obstacle
