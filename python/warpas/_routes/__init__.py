"""Routes the frameworks of this process through warpas. Each has a module here with an `install`."""

import atexit
import functools
import importlib
import logging
import os
import sys

from .._program import version
from .._results import Error
from .imports import after_import
from .report import Journal, Report
from .route import Route, Unreachable

# The framework, the module whose import brings it in, and our module for it. Numba needs cuda.core's route.
_FRAMEWORKS = [
    ("CuPy", "cupy", "cupy"),
    ("cuda.core", "cuda.core", "cuda_core"),
    ("Numba", "numba.cuda", "numba"),
    ("Triton", "triton", "triton"),
    ("torch.compile", "torch", "torch"),
    ("JAX", "jax", "jax"),
]

_routes: list[Route] = []


def install(*, strict: bool = False) -> None:
    """From now on warpas assembles for CuPy, cuda.core, Numba, Triton, `torch.compile` and JAX.

    Call this before the first kernel is compiled. It imports no framework, and they may be imported before
    or after it. A second call does nothing.

    Args:
        strict: By default NVIDIA's tools get what warpas cannot do: a GPU that it has no target for, a
            version of a framework that it does not know, and PTX that it refuses. `report` lists these.
            With `strict` each is an error.

    Raises:
        RoutingError: With `strict`, a framework that is already imported cannot be routed.
    """
    if _routes:
        if _routes[0].strict != strict:
            raise Error(f"warpas is already installed with strict={not strict}")
        return
    # A broken installation fails here, and not within some import.
    version()
    journal = Journal()
    atexit.register(_finish, journal, os.getpid())
    _routes.extend(Route(framework, strict, journal) for framework, _, _ in _FRAMEWORKS)
    # Every hook is in place before a strict route can raise.
    ready = []
    for route, (_, theirs, ours) in zip(_routes, _FRAMEWORKS, strict=True):
        connect = functools.partial(_connect, route, ours)
        if sys.modules.get(theirs) is None:
            after_import(theirs, connect)
        else:
            ready.append(connect)
    for connect in ready:
        connect()


def report() -> Report:
    """What warpas has assembled since `install`, and what went to NVIDIA's tools, and why."""
    if not _routes:
        raise Error("warpas.install() has not been called, so warpas assembles nothing for the frameworks")
    unrouted = {route.framework: route.obstacle for route in _routes if route.obstacle}
    for route, (_, theirs, _) in zip(_routes, _FRAMEWORKS, strict=True):
        if route.is_connected is None and sys.modules.get(theirs):
            unrouted[route.framework] = "an import hook went round ours; import it before warpas.install()"
    return Report(
        modules=_routes[0].journal.read(),
        routed=tuple(route.framework for route in _routes if route.is_connected),
        unrouted=unrouted,
    )


def _connect(route: Route, module: str) -> None:
    try:
        route.is_connected = importlib.import_module(f"{__name__}.{module}").install(route)
    except (Unreachable, OSError) as error:
        route.give_up(str(error))
    except (ImportError, AttributeError) as error:
        route.give_up(f"warpas does not know this version ({error})")


def _finish(journal: Journal, owner: int) -> None:
    # A forked child inherits the handler.
    if os.getpid() == owner:
        outcome = report()
        journal.remove()
        if outcome.passed_on or outcome.unrouted:
            logging.getLogger("warpas").warning("%s", outcome)
