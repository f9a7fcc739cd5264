"""Assembles PTX into cubins for NVIDIA GPUs, as ptxas does, with no CUDA toolkit and no GPU.

`assemble` makes one cubin. `install` routes CuPy, Numba, cuda.core, Triton, `torch.compile` and JAX through
warpas, and `report` says what came of that.
"""

from ._assemble import assemble
from ._program import program, version
from ._results import Assembly, AssemblyError, Diagnostic, Error, Location, Resources
from ._routes import install, report
from ._routes.report import Module, Report
from ._routes.route import RoutingError

__all__ = [
    "Assembly",
    "AssemblyError",
    "Diagnostic",
    "Error",
    "Location",
    "Module",
    "Report",
    "Resources",
    "RoutingError",
    "assemble",
    "install",
    "program",
    "report",
    "version",
]
