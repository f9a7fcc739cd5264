"""JAX: XLA is told to leave NVIDIA's libraries alone, and starts the ptxas of the toolkit that JAX names."""

import importlib.util
import os
import shutil
from pathlib import Path

import jax

from . import stand_in
from .route import Route, Unreachable, require_version

_FLAGS = "--xla_gpu_enable_libnvptxcompiler=false --xla_gpu_enable_libnvjitlink=false"


def install(route: Route) -> bool:
    if not any(map(importlib.util.find_spec, ("jax_cuda12_plugin", "jax_cuda13_plugin"))):
        return False
    # XLA ends the process at a flag that it does not know.
    require_version(jax.__version__, (0, 11), (0, 11))
    from jax._src import cache_key, lib, xla_bridge

    custom_hook = cache_key.custom_hook
    if xla_bridge.backends_are_initialized():
        raise Unreachable("XLA has read its flags; call warpas.install() before JAX first uses a device")
    on_path = shutil.which("ptxas")
    roots = [lib.cuda_path, on_path and Path(on_path).resolve().parent.parent, "/usr/local/cuda"]
    toolkit = next((Path(root) for root in roots if root and Path(root, "bin/ptxas").is_file()), None)
    if toolkit is None:
        raise Unreachable("it has no ptxas to leave modules to; install the package nvidia-cuda-nvcc")

    lib.cuda_path = str(stand_in.make(route, toolkit / "bin/ptxas", toolkit.absolute()))
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {_FLAGS}".strip()
    cache_key.custom_hook = lambda: custom_hook() + route.cache_tag
    return True
