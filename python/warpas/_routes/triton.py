"""Triton starts the ptxas that a variable names. So do the processes that compile for `torch.compile`."""

import contextlib
import importlib.util
import operator
import os
import shutil
import sys
from pathlib import Path

from . import stand_in
from .route import Route, Unreachable

# What was worked out from the version of the earlier ptxas, if a kernel has been compiled already.
_MEMOS = [
    ("triton.backends.nvidia.compiler", "get_ptxas_version"),
    ("triton.backends.nvidia.compiler", "CUDABackend.hash"),
    ("torch.utils._triton", "triton_hash_with_backend"),
]


def install(route: Route) -> bool:
    bundled = _folder_of("triton") / "backends/nvidia/bin"
    if not bundled.parent.is_dir():
        return False
    # torch.compile has Triton take PyTorch's own ptxas, if there is one.
    defaults = {
        "TRITON_PTXAS_PATH": [_folder_of("torch") / "bin/ptxas", bundled / "ptxas"],
        "TRITON_PTXAS_BLACKWELL_PATH": [bundled / "ptxas-blackwell"],
    }
    variables = {}
    for variable, places in defaults.items():
        chosen = shutil.which(os.environ.get(variable, ""))
        theirs = Path(chosen) if chosen else next(filter(Path.is_file, places), None)
        if theirs:
            variables[variable] = str(stand_in.make(route, theirs) / "bin/ptxas")
    if "TRITON_PTXAS_PATH" not in variables:
        raise Unreachable(f"it has no ptxas in {bundled}, and TRITON_PTXAS_PATH names none")
    os.environ.update(variables)
    _forget_earlier_ptxas()
    return True


def _folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    return Path(spec.origin).parent if spec and spec.origin else Path(os.devnull)


def _forget_earlier_ptxas() -> None:
    # A knob that the program has set wins over its variable, which setting it also sets.
    if knobs := sys.modules.get("triton.knobs"):
        for knob in ("ptxas", "ptxas_blackwell"):
            vars(knobs.nvidia).pop(knob, None)
    for module, name in _MEMOS:
        with contextlib.suppress(KeyError, AttributeError):
            operator.attrgetter(name)(sys.modules[module]).cache_clear()
    # Workers that are running have the old variables. PyTorch starts new ones when it needs them.
    workers = sys.modules.get("torch._inductor.async_compile")
    if workers and getattr(workers, "_pool_set", None):
        workers.shutdown_compile_workers()
