"""Runs each framework on the GPU under `warpas.install(strict=True)`, with empty caches.

Each must give right results, with at least one module from warpas. With `--nvidia` warpas is left out, for
the time of a cold start.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import warpas

SIGNATURE = b"assembled by warpas"
X = np.linspace(0.5, 8, 4096)
SCALE = """
__device__ int calls;
template <class T> __global__ void scale(T *x, T by) {
    x[blockIdx.x * blockDim.x + threadIdx.x] *= by;
    atomicAdd(&calls, 1);
}
"""


def run_cupy(is_routed):
    import cupy
    import cupyx.scipy.special
    import scipy.special

    x = cupy.asarray(X)
    for name in ("gammaln", "erfinv", "digamma", "j0", "i0", "ndtr"):
        got = getattr(cupyx.scipy.special, name)(x / 9).get()
        np.testing.assert_allclose(got, getattr(scipy.special, name)(X / 9), rtol=1e-9)
    got = cupyx.scipy.special.gammainc(x, x + 1).get()
    np.testing.assert_allclose(got, scipy.special.gammainc(X, X + 1), rtol=1e-9)
    np.testing.assert_allclose(cupy.tanh(x + 1j).get(), np.tanh(X + 1j))
    np.testing.assert_allclose(x.reshape(64, 64).var(axis=0).get(), X.reshape(64, 64).var(axis=0))
    np.testing.assert_array_equal(x[x > 4].get(), X[X > 4])

    module = cupy.RawModule(code=SCALE, name_expressions=["scale<double>"])
    module.get_function("scale<double>")((32,), (128,), (x, 2.0))
    np.testing.assert_array_equal(x.get(), X * 2)
    assert cupy.ndarray(1, "i", module.get_global("calls")).item() == X.size
    cubins = list(Path(os.environ["CUPY_CACHE_DIR"]).glob("*.cubin"))
    assert cubins and all((SIGNATURE in path.read_bytes()) == is_routed for path in cubins)


def run_cuda_core(is_routed):
    import cupy
    from cuda import core

    device = core.Device()
    device.set_current()
    arch, stream = f"sm_{device.arch}", device.create_stream()

    def program(**options):
        return core.Program(SCALE, "c++", core.ProgramOptions(arch=arch, **options))

    whole = program().compile("cubin", ["scale<double>"])
    ptx = program().compile("ptx", ["scale<double>"]).code.decode()
    part = program(link_time_optimization=True).compile("ltoir", ["scale<double>"])
    linker = core.Linker(part, options=core.LinkerOptions(arch=arch, link_time_optimization=True))
    from_ptx = core.Program(ptx, "ptx", core.ProgramOptions(arch=arch)).compile("cubin")
    mangled = whole.symbol_mapping["scale<double>"]
    for cubin, name in [(whole, "scale<double>"), (from_ptx, mangled), (linker.link("cubin"), mangled)]:
        assert (SIGNATURE in cubin.code) == is_routed
        x = cupy.asarray(X)
        device.sync()
        shape = core.LaunchConfig(grid=32, block=128)
        core.launch(stream, shape, cubin.get_kernel(name), x.data.ptr, np.float64(2))
        stream.sync()
        np.testing.assert_array_equal(x.get(), X * 2)


def run_numba(is_routed):
    import math

    from numba import cuda

    def total(x, out):
        part = cuda.shared.array(128, np.float64)
        part[cuda.threadIdx.x] = math.log(x[cuda.grid(1)])
        cuda.syncthreads()
        cuda.atomic.add(out, 0, part[127 - cuda.threadIdx.x])

    for options in [
        {},
        {"lto": False},
        {"debug": True, "opt": False},
        {"max_registers": 24, "lineinfo": True},
    ]:
        kernel, out = cuda.jit(**options)(total), cuda.to_device(np.zeros(1))
        kernel[32, 128](cuda.to_device(X), out)
        np.testing.assert_allclose(out.copy_to_host(), np.log(X).sum())
        (compiled,) = kernel.overloads.values()
        assert (SIGNATURE in compiled.library.get_cubin().code) == is_routed


def run_triton(is_routed):
    import torch

    kernels = runpy.run_path(str(Path(__file__).with_name("triton_kernels.py")))
    left, right = torch.randn(2, 512, 512).half()
    for tile, step in [(32, 32), (64, 32), (64, 64), (128, 32), (128, 64), (128, 128)]:
        out, grid = torch.empty(512, 512, device="cuda"), (512 // tile, 512 // tile)
        kernel = kernels["product"][grid](left.cuda(), right.cuda(), out, 512, TILE=tile, STEP=step)
        assert (SIGNATURE in kernel.asm["cubin"]) == is_routed
        torch.testing.assert_close(out.cpu(), left.float() @ right.float(), atol=1e-2, rtol=1e-2)


def run_torch(is_routed):
    import torch

    def normalise(x):
        return torch.softmax(x.sin() * x.mean(0), 1)

    x = torch.tensor(X, dtype=torch.float32).reshape(16, 256)
    torch.testing.assert_close(torch.compile(normalise)(x.cuda()).cpu(), normalise(x))
    cubins = list(Path(os.environ["TRITON_CACHE_DIR"]).rglob("*.cubin"))
    assert cubins and all((SIGNATURE in path.read_bytes()) == is_routed for path in cubins)


def run_jax(_is_routed):
    runpy.run_path(str(Path(__file__).with_name("jax_program.py")))


# With the name under which each is reported, and the modules to import before the clock starts.
FRAMEWORKS = {
    "cupy": (run_cupy, "CuPy", ["cupyx.scipy.special", "scipy.special"]),
    "cuda.core": (run_cuda_core, "cuda.core", ["cupy", "cuda.core"]),
    "numba": (run_numba, "Numba", ["numba.cuda"]),
    "triton": (run_triton, "Triton", ["torch", "triton"]),
    "torch": (run_torch, "Triton", ["torch._inductor.compile_fx"]),
    "jax": (run_jax, "JAX", ["jax"]),
}


def run_one(name, is_routed):
    run, framework, modules = FRAMEWORKS[name]
    if is_routed:
        warpas.install(strict=True)
    for module in modules:
        __import__(module)
    start = time.perf_counter()
    run(is_routed)
    seconds, who = time.perf_counter() - start, "NVIDIA's tools"
    if is_routed:
        count = sum(module.framework == framework for module in warpas.report().assembled)
        assert count and not warpas.report().passed_on, warpas.report()
        who = f"{count} modules from warpas"
    print(f"{name}: right in {seconds:.2f} s, with {who}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=FRAMEWORKS)
    parser.add_argument("--nvidia", action="store_true")
    arguments = parser.parse_args()
    if arguments.only is None:
        command = [sys.executable, __file__, *sys.argv[1:], "--only"]
        sys.exit(max(subprocess.run([*command, name]).returncode != 0 for name in FRAMEWORKS))
    with tempfile.TemporaryDirectory() as caches:
        for variable in ("CUPY_CACHE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
            os.environ[variable] = os.path.join(caches, variable)
        os.environ.update(CUDA_CACHE_DISABLE="1", XLA_PYTHON_CLIENT_PREALLOCATE="false")
        run_one(arguments.only, not arguments.nvidia)


if __name__ == "__main__":
    main()
