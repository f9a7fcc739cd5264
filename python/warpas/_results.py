"""What `assemble` returns and raises."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Location:
    """A place in the PTX. Lines and columns count from 1."""

    file: str
    line: int
    column: int


@dataclass(frozen=True)
class Diagnostic:
    """One warning or error."""

    severity: Literal["info", "warning", "error", "fatal"]
    message: str
    """One line. The wording may change between releases."""
    hint: str | None = None
    """A likely fix."""
    location: Location | None = None
    """None if the message is about the module as a whole."""
    details: str = field(default="", repr=False)
    """The PTX line with the place underlined, and the hint."""

    def __str__(self) -> str:
        at = self.location
        place = f"{at.file}:{at.line}:{at.column}: " if at else ""
        return f"{place}{self.severity}: {self.message}\n{self.details}".rstrip()


@dataclass(frozen=True)
class Resources:
    """What one kernel or device function needs; the figures of `ptxas -v`."""

    name: str
    is_kernel: bool
    registers: int
    """For each thread, callees included."""
    barriers: int
    shared_bytes: int
    """Static shared memory for each block."""
    frame_bytes: int
    """Its own local arrays and spilled values."""
    stack_bytes: int
    """The deepest stack of its call tree."""
    spill_store_bytes: int
    spill_load_bytes: int
    constant_banks: dict[int, int]
    """Bytes by the bank's number: 0 holds the parameters, 2 tables."""
    callees: tuple[Resources, ...]
    """The device functions that were not inlined."""


@dataclass(frozen=True)
class Assembly:
    """A cubin, and what is known about it."""

    cubin: bytes = field(repr=False)
    """What `cuModuleLoadData` takes or, if it is relocatable, a linker."""
    functions: tuple[Resources, ...]
    """The kernels in source order and, in a relocatable object, the device functions among them."""
    global_bytes: int
    constant_banks: dict[int, int]
    """Bytes by the bank's number: 3 holds `.const` variables, 4 addresses."""
    warnings: tuple[Diagnostic, ...]
    log: str = field(repr=False)
    """What the program printed, in the formats of ptxas."""

    @property
    def kernels(self) -> dict[str, Resources]:
        """The kernels by their names in the PTX."""
        return {function.name: function for function in self.functions if function.is_kernel}


class Error(Exception):
    """The base of this module's exceptions."""


class AssemblyError(Error):
    """Why there is no cubin."""

    def __init__(self, diagnostics: tuple[Diagnostic, ...]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = diagnostics
        """At least one error, and the warnings that came up on the way."""

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))
