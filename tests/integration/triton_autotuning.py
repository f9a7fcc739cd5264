"""The wall time of a Triton autotuning run with an empty cache, under each of the given assemblers.

    python3 tests/integration/triton_autotuning.py "$(which ptxas)" target/release/warpas
"""

import os
import subprocess
import sys
import tempfile
import time


def tune():
    import torch
    import triton
    from triton.backends.nvidia.compiler import CUDABackend
    from triton_kernels import product

    assemble, spent = CUDABackend.make_cubin, []

    def timed(*arguments):
        start = time.perf_counter()
        cubin = assemble(*arguments)
        spent.append(time.perf_counter() - start)
        return cubin

    shapes = [(tile, step, warps) for tile in (64, 128) for step in (32, 64, 128) for warps in (4, 8)]
    configs = [triton.Config({"TILE": tile, "STEP": step}, num_warps=warps) for tile, step, warps in shapes]
    size = 2048
    left, right = torch.randn(2, size, size).half().cuda()
    out = torch.empty(size, size, device="cuda")
    # Triton's own start-up, which builds its launcher with a C compiler, is the same for both.
    product[1, 1](left, right, out, size, TILE=16, STEP=16)

    CUDABackend.make_cubin = timed
    start = time.perf_counter()
    tuned = triton.autotune(configs, key=["size"])(product)
    tuned[lambda config: (size // config["TILE"],) * 2](left, right, out, size)
    torch.cuda.synchronize()
    total = time.perf_counter() - start
    print(f"{total:.2f} s for {len(spent)} kernels, {sum(spent):.2f} s of it assembling")


if __name__ == "__main__":
    if "--tune" in sys.argv:
        tune()
    else:
        for assembler in map(os.path.abspath, sys.argv[1:]):
            print(os.path.basename(assembler), end=": ", flush=True)
            with tempfile.TemporaryDirectory() as cache:
                paths = {"TRITON_PTXAS_PATH": assembler, "TRITON_PTXAS_BLACKWELL_PATH": assembler}
                environment = {**os.environ, **paths, "TRITON_CACHE_DIR": cache}
                subprocess.run([sys.executable, "-B", __file__, "--tune"], env=environment, check=True)
