"""Numba-CUDA makes its cubins with cuda.core's linker."""

import sys
from typing import Any

from .imports import rebind
from .route import Route, Unreachable, require_version


def install(route: Route) -> bool:
    if getattr(sys.modules["numba.cuda"], "implementation", None) != "NVIDIA":
        raise Unreachable("warpas knows the package numba-cuda, and not the target that is built into Numba")
    if sys.modules["numba.cuda"].config.ENABLE_CUDASIM:
        return False
    from numba.cuda import codegen
    from numba.cuda.cudadrv import driver

    from . import cuda_core

    was_routed = getattr(driver, "Linker", None) is cuda_core.Linker
    # Until its cache is kept apart, Numba must not get our code.
    rebind(cuda_core.Linker, cuda_core.TheirLinker, lambda module: module.startswith("numba.cuda."))
    require_version(sys.modules["numba_cuda"].__version__, (0, 30), (0, 30))
    if not was_routed:
        raise Unreachable("it needs the route of cuda.core")
    magic_tuple = codegen.JITCUDACodegen.magic_tuple

    def tagged_magic_tuple(self: Any) -> tuple[Any, ...]:
        return (*magic_tuple(self), route.cache_tag)

    codegen.JITCUDACodegen.magic_tuple = tagged_magic_tuple
    driver.Linker = type("Linker", (cuda_core.Linker,), {"route": route})
    return True
