"""Runs the assembler.

It is a process of its own, so it holds no GIL, an interrupt stops it, and no fault in it can end the
interpreter.
"""

import dataclasses
import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ._program import program
from ._results import Assembly, AssemblyError, Diagnostic, Location, Resources

_REFUSED = 255


class Source(NamedTuple):
    name: str
    text: bytes


def assemble(
    ptx: str | bytes | os.PathLike[str],
    target: str,
    *,
    name: str | None = None,
    opt_level: int | None = None,
    fmad: bool = True,
    max_registers: int | None = None,
    line_info: bool = False,
    relocatable: bool = False,
    threads: int | None = None,
    options: Sequence[str] = (),
) -> Assembly:
    """Assembles one module of PTX. Any number of threads may call this at once.

    Args:
        ptx: The text, or a `pathlib.Path` to read it from.
        target: The architecture, such as `"sm_90"`.
        name: What diagnostics call the text. It has no effect on the cubin.
        opt_level: 0 to 3; 3 by default.
        fmad: Whether to fuse a multiplication and an addition that name no rounding mode.
        max_registers: For each thread, in kernels whose directives set no limit.
        line_info: Whether to add line tables.
        relocatable: Whether to make an object for a linker instead of a cubin for the driver.
        threads: The most to use; one for each core by default. It never changes the output.
        options: Further words of the command line, such as `["-dlcm=cg", "-Werror"]`.

    Raises:
        AssemblyError: The PTX is not valid, is not supported, or exceeds a limit of the hardware.
        ValueError: The target or an option is wrong.
    """
    if isinstance(options, str):
        raise TypeError(f"options is a list of words, as in {options.split()}")
    if isinstance(ptx, os.PathLike):
        source = Source(name or os.fspath(ptx), Path(ptx).read_bytes())
    else:
        source = Source(name or "input.ptx", ptx.encode(errors="replace") if isinstance(ptx, str) else ptx)
    values = {"opt-level": opt_level, "maxrregcount": max_registers, "split-compile": threads}
    switches = {"fmad=false": not fmad, "generate-line-info": line_info, "compile-only": relocatable}
    words = [f"--{option}={value}" for option, value in values.items() if value is not None]
    words += [f"--{option}" for option, is_on in switches.items() if is_on]
    return assemble_sources([source], target, [*words, *options])


def assemble_sources(sources: Sequence[Source], target: str, options: Sequence[str]) -> Assembly:
    """Makes one cubin of several texts."""
    with tempfile.TemporaryDirectory(prefix="warpas-") as folder:
        names = {os.path.join(folder, f"{index}.ptx"): source.name for index, source in enumerate(sources)}
        for path, source in zip(names, sources, strict=True):
            Path(path).write_bytes(source.text)
        cubin, report_file = Path(folder, "cubin"), Path(folder, "report.json")
        run = subprocess.run(
            [program(), *names, *options, f"-arch={target}", "-o", cubin, "--report-json", report_file],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        log = run.stdout
        for path, name in names.items():
            log = log.replace(path, name)
        if run.returncode not in (0, _REFUSED):
            raise AssemblyError((Diagnostic("fatal", f"warpas ended with {run.returncode}", details=log),))
        if not report_file.exists():
            raise ValueError(_without_prefix(log))
        report = json.loads(report_file.read_bytes())
        diagnostics = tuple(_diagnostic(found, names) for found in report["diagnostics"])
        if run.returncode == _REFUSED:
            raise AssemblyError(_with_an_error(diagnostics, log))
        if not cubin.exists():
            raise ValueError(f"{target} is a virtual architecture, for which there is no cubin")
        functions = tuple(map(_resources, report["functions"]))
        banks = dict(report["constant_banks"])
        return Assembly(cubin.read_bytes(), functions, report["global_bytes"], banks, diagnostics, log)


def _without_prefix(log: str) -> str:
    return log.rpartition("ptxas fatal   : ")[2].strip()


def _with_an_error(diagnostics: tuple[Diagnostic, ...], log: str) -> tuple[Diagnostic, ...]:
    """A run can fail on good PTX, by `-Werror` or on a full disk."""
    if any(each.severity in ("error", "fatal") for each in diagnostics):
        return diagnostics
    message, _, details = _without_prefix(log).partition("\n")
    return (*diagnostics, Diagnostic("fatal", message, details=details))


def _diagnostic(fields: dict[str, Any], names: Mapping[str, str]) -> Diagnostic:
    at = fields["location"]
    location = at and Location(names.get(at["file"], at["file"]), at["line"], at["column"])
    return Diagnostic(fields["severity"], fields["message"], fields["hint"], location, fields["details"])


def _resources(fields: dict[str, Any]) -> Resources:
    values = {field.name: fields[field.name] for field in dataclasses.fields(Resources)}
    values["constant_banks"] = dict(fields["constant_banks"])
    values["callees"] = tuple(map(_resources, fields["callees"]))
    return Resources(**values)
