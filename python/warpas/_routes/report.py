"""The record of who assembled what."""

import contextlib
import os
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

JOURNAL_VARIABLE = "WARPAS_JOURNAL"


@dataclass(frozen=True)
class Module:
    """One module that a framework had assembled."""

    framework: str
    target: str
    kernel: str
    """The name of its first kernel; empty if NVIDIA's tools got it before there was PTX."""
    reason: str | None
    """Why NVIDIA's tools got it, or None if warpas assembled it."""


@dataclass(frozen=True)
class Report:
    """What came of `install`. It prints as a summary.

    A kernel that a framework finds in its cache meets no assembler, and is not listed.
    """

    modules: tuple[Module, ...]
    routed: tuple[str, ...]
    """The frameworks that have been imported, and assemble with warpas."""
    unrouted: dict[str, str]
    """Those that have been imported and do not, with the reasons."""

    @property
    def assembled(self) -> tuple[Module, ...]:
        """The modules that warpas assembled."""
        return tuple(module for module in self.modules if module.reason is None)

    @property
    def passed_on(self) -> tuple[Module, ...]:
        """The modules that went to NVIDIA's tools or, with `strict`, failed."""
        return tuple(module for module in self.modules if module.reason is not None)

    def __str__(self) -> str:
        lines = [f"warpas assembled {len(self.assembled)} of {len(self.modules)} modules"]
        counts = Counter(module.framework for module in self.assembled)
        # Triton does the work for torch.compile, which has no modules of its own.
        lines += [f"  {name}: {counts[name]} assembled" for name in self.routed if name != "torch.compile"]
        reasons = Counter((module.framework, module.reason) for module in self.passed_on)
        lines += [
            f"  {name}: {count} left to NVIDIA's tools: {why}" for (name, why), count in reasons.items()
        ]
        lines += [f"  {framework}: not routed: {reason}" for framework, reason in self.unrouted.items()]
        return "\n".join(lines)


class Journal:
    """A file with a line for each module. Child processes add to it too, and so does `ptxas.sh`."""

    def __init__(self) -> None:
        descriptor, self._path = tempfile.mkstemp(prefix="warpas-", suffix=".tsv")
        os.close(descriptor)
        os.environ[JOURNAL_VARIABLE] = self._path

    def add(self, module: Module) -> None:
        fields = (module.framework, module.target, module.kernel, module.reason or "")
        line = "\t".join(" ".join(field.split()) for field in fields) + "\n"
        # A forked child may outlive the file. One write in append mode keeps lines whole.
        with contextlib.suppress(FileNotFoundError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
            with open(descriptor, "wb", buffering=0) as file:
                file.write(line.encode(errors="replace"))

    def read(self) -> tuple[Module, ...]:
        try:
            *lines, _unfinished = Path(self._path).read_bytes().decode(errors="replace").split("\n")
        except FileNotFoundError:
            return ()
        rows = (line.split("\t", 3) for line in lines)
        return tuple(
            Module(framework, target, kernel, why or None) for framework, target, kernel, why in rows
        )

    def remove(self) -> None:
        Path(self._path).unlink(missing_ok=True)
