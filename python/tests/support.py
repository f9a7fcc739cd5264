import importlib.metadata
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
import warpas

FIXTURES = Path(__file__).parents[2] / "fixtures"
HEADER = ".version 8.0\n.target sm_75\n.address_size 64\n"

SAXPY = """
extern "C" __global__ void saxpy(unsigned count, float a, const float *x, float *y) {
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) y[index] = a * x[index] + y[index];
}
"""
# Whether to fuse these is the assembler's choice.
UNFUSED_SAXPY = SAXPY.replace(
    "y[index] = a * x[index] + y[index]",
    'asm("{.reg .f32 t; mul.f32 t, %1, %2; add.f32 %0, %0, t;}" : "+f"(y[index]) : "f"(a), "f"(x[index]))',
)
# Has 90 values live at once.
GREEDY = """
extern "C" __global__ void greedy(volatile float *a) {
    float x[90];
    _Pragma("unroll") for (int i = 0; i < 90; i++) x[i] = a[i];
    _Pragma("unroll") for (int i = 0; i < 90; i++) a[i] = x[i];
}
"""
TEMPLATE = "template <class T> __global__ void fill(T *out) { *out = 1; }"
# ptxas takes this query, and warpas does not.
REFUSED = """
extern "C" __global__ void query(unsigned long long texture, int *out) {
    asm("txq.normalized_coords.b32 %0, [%1];" : "=r"(*out) : "l"(texture));
}
"""


def needs(*packages):
    """Without a package the tests say what they leave out, and in CI they fail."""
    installed = {each.name.replace("_", "-") for each in importlib.metadata.distributions()}
    missing = [name for name in packages if name not in installed]
    assert not (missing and os.environ.get("CI")), f"{missing} are not installed"
    return pytest.mark.skipif(bool(missing), reason=f"not checked, without {missing}")


def is_ours(cubin):
    assert cubin.startswith(b"\x7fELF")
    return b"assembled by warpas" in cubin


def tools(*words, cubin):
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [warpas.program().with_name("warpas-tools"), *words, file.name]
        run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def check_saxpy(cubin, **changes):
    """Runs our cubin in the emulator, against the results in the launch file."""
    assert is_ours(cubin)
    launch = json.loads((FIXTURES / "saxpy.json").read_text()) | {"ptx": str(FIXTURES / "saxpy.ptx")}
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(launch | changes, file)
        file.flush()
        tools("run", file.name, "--cubin", cubin=cubin)


def outcomes():
    return [(each.framework, each.target, each.kernel, each.reason) for each in warpas.report().modules]
