import io
import os
from unittest import mock

import pytest
import warpas
from support import (
    GREEDY,
    REFUSED,
    SAXPY,
    TEMPLATE,
    UNFUSED_SAXPY,
    check_saxpy,
    is_ours,
    needs,
    outcomes,
    tools,
)

pytestmark = needs("cupy-cuda13x", "nvidia-cuda-nvrtc")


def build(source, *options, arch="90", **more):
    """What `RawModule` would load, by way of CuPy's cache. The two steps that need a GPU are replaced."""
    from cupy.cuda import compiler

    with (
        mock.patch.object(
            compiler, "_get_arch_for_options_for_nvrtc", lambda sm: (f"-arch=sm_{sm}", "cubin")
        ),
        mock.patch.object(compiler, "function") as function,
    ):
        compiler._compile_module_with_cache(source, options, arch=arch, **more)
    return function.Module().load.call_args.args[0]


def test_warpas_assembles_and_the_caches_stay_apart():
    assert not is_ours(build(SAXPY))
    warpas.install()
    check_saxpy(build(SAXPY))
    check_saxpy(build(SAXPY))
    assert outcomes() == [("CuPy", "sm_90", "saxpy", None)]
    assert len(os.listdir(os.environ["CUPY_CACHE_DIR"])) == 2


def test_options_names_and_the_log():
    warpas.install(strict=True)
    from cupy.cuda import compiler

    log = io.StringIO()
    build(GREEDY, "--maxrregcount=32", "-Xptxas", "-v", log_stream=log)
    assert "Used 32 registers" in log.getvalue()
    for options, fuses in [((), True), (("--fmad=false",), False), (("-G",), False)]:
        cubin = build(UNFUSED_SAXPY, *options)
        check_saxpy(cubin)
        assert ("FFMA" in tools("disasm", cubin=cubin)) == fuses

    program = compiler._NVRTCProgram(TEMPLATE, name_expressions=["fill<int>"], method="cubin")
    cubin, names = program.compile(("-arch=sm_75",))
    assert is_ours(cubin) and names == {"fill<int>": "_Z4fillIiEvPT_"}


def test_nvidia_gets_what_warpas_cannot_do():
    warpas.install()
    from cupy.cuda import compiler

    assert not is_ours(build(SAXPY, arch="120"))
    assert not is_ours(build(REFUSED + TEMPLATE, arch="89"))
    program = compiler._NVRTCProgram(REFUSED + TEMPLATE, name_expressions=["fill<int>"], method="cubin")
    assert program.compile(("-arch=sm_89",))[1] == {"fill<int>": "_Z4fillIiEvPT_"}
    with pytest.raises(compiler.CompileException, match="oops"):
        build(SAXPY + "oops")
    first, second, _ = outcomes()
    assert first == ("CuPy", "sm_120", "", "warpas has no target sm_120")
    assert second[:3] == ("CuPy", "sm_89", "query") and "txq" in second[3]
    assert "CuPy: 2 left to NVIDIA's tools" in str(warpas.report())


def test_strict_mode():
    warpas.install(strict=True)
    from cupy.cuda import compiler

    with pytest.raises(warpas.RoutingError, match="no target sm_120"):
        build(SAXPY, arch="120")
    with pytest.raises(warpas.RoutingError, match="txq"):
        build(REFUSED)
    with pytest.raises(warpas.RoutingError, match="nvcc backend"):
        compiler.compile_using_nvcc(SAXPY, arch="90")
