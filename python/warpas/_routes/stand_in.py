"""A folder whose `bin/ptxas` tries warpas and then NVIDIA's, for frameworks that start a ptxas.

It is a shell script, since starting Python would take longer than most modules do. It lies in the user's
cache, under a digest of its contents, because a child process may need it after we have gone.
"""

import contextlib
import hashlib
import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from .._program import program
from .route import Route, Unreachable

_THEIRS = "ptxas.nvidia"


def make(route: Route, theirs: Path, toolkit: Path | None = None) -> Path:
    """Gives the folder. It has links to the rest of `toolkit`."""
    # A parent process may have left us its own stand-in.
    if theirs.with_name(_THEIRS).is_symlink():
        theirs = theirs.with_name(_THEIRS).readlink()
    theirs = theirs.absolute()
    variables = {
        "ours": str(program()),
        "theirs": str(theirs),
        "release": _release(theirs),
        "framework": route.framework,
        "cache_tag": route.cache_tag,
        "strict": "yes" if route.strict else "",
    }
    header = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
    script = os.fsencode(f"#!/bin/sh\n{header}\n") + Path(__file__).with_name("ptxas.sh").read_bytes()
    links = {Path("bin", _THEIRS): theirs}
    if toolkit:
        entries = sorted([*toolkit.glob("*"), *toolkit.glob("bin/*")])
        links = {entry.relative_to(toolkit): entry for entry in entries} | links
        for ours in ("bin", "bin/ptxas"):
            links.pop(Path(ours), None)

    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute()
    folder = cache / "warpas" / "ptxas" / hashlib.sha256(script + ascii(links).encode()).hexdigest()[:32]
    if not (folder / "bin/ptxas").exists():
        _write(folder, script, links)
    # Triton goes back to its own ptxas without a word if ours does not run.
    _release(folder / "bin/ptxas")
    return folder


def _release(ptxas: Path) -> str:
    """The frameworks choose their PTX by it, and NVIDIA's ptxas may have to take that."""
    run = subprocess.run([ptxas, "--version"], capture_output=True, text=True, errors="replace")
    release = re.search(r"\bV(\d+\.\d+\.\d+)\b", run.stdout)
    if not release:
        raise Unreachable(f"{ptxas} gives no version: {' '.join(run.stderr.split())}")
    return release[1]


def _write(folder: Path, script: bytes, links: dict[Path, Path]) -> None:
    """The script comes last and appears whole, so other processes may do the same at once."""
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    for link, original in links.items():
        with contextlib.suppress(FileExistsError):
            (folder / link).symlink_to(original)
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        file.write(script)
    os.chmod(file.name, 0o755)
    os.replace(file.name, folder / "bin/ptxas")
