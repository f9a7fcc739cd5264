"""What every framework's route does: assemble, or leave the module to NVIDIA's tools and say why."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .._assemble import Source, assemble_sources
from .._program import has_target, version
from .._results import Assembly, AssemblyError, Error
from .report import Journal, Module


class RoutingError(Error):
    """Under `install(strict=True)`, something would have gone to NVIDIA's tools."""


class Unreachable(Exception):
    """Why a framework cannot be routed."""


def require_version(found: str, first: tuple[int, int], last: tuple[int, int]) -> None:
    """A route may rely on private names, so it stays out of a release that it was not written for."""
    if not first <= tuple(map(int, re.findall(r"\d+", found)[:2])) <= last:
        raise Unreachable(f"warpas does not know version {found}")


@dataclass
class Route:
    framework: str
    strict: bool
    journal: Journal
    is_connected: bool | None = None
    """None until the framework is imported. One for another vendor's GPU has neither route nor obstacle."""
    obstacle: str | None = None

    @property
    def cache_tag(self) -> str:
        """For the key of a framework's cache. A strict run must not find what another left to NVIDIA."""
        return f"warpas {version()}{', strict' if self.strict else ''}"

    def give_up(self, reason: str) -> None:
        self.is_connected, self.obstacle = False, reason
        if self.strict:
            raise RoutingError(f"{self.framework} cannot be routed through warpas: {reason}")

    def pass_on(self, target: str, reason: str, kernel: str = "") -> None:
        self.journal.add(Module(self.framework, target, kernel, reason))
        if self.strict:
            raise RoutingError(f"warpas cannot assemble a module for {self.framework}: {reason}")

    def accepts(self, target: str, obstacle: str | None) -> bool:
        """Asked before a front end runs, so that it does not have to run twice."""
        reason = obstacle or (None if has_target(target) else f"warpas has no target {target}")
        if reason:
            self.pass_on(target, reason)
        return reason is None

    def assemble(self, sources: Sequence[Source], target: str, options: Sequence[str]) -> Assembly | None:
        """None if the module is for NVIDIA's tools."""
        entries = (re.search(rb"\.entry\s+([\w$%]+)", source.text) for source in sources)
        kernel = next((entry[1].decode() for entry in entries if entry), "")
        try:
            assembly = assemble_sources(sources, target, options)
        except AssemblyError as error:
            first = next(each for each in error.diagnostics if each.severity in ("error", "fatal"))
            self.pass_on(target, first.message, kernel)
        except (ValueError, OSError) as error:
            self.pass_on(target, str(error), kernel)
        else:
            self.journal.add(Module(self.framework, target, kernel, None))
            return assembly
        return None
