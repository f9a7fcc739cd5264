"""The `warpas` program that was installed with this module."""

import functools
import re
import subprocess
import sysconfig
from pathlib import Path

from ._results import Error


@functools.cache
def program() -> Path:
    """The path of the `warpas` program. `warpas-tools` is beside it."""
    site = Path(__file__).absolute().parent.parent
    # Never from PATH, where another version may come first.
    folders = [
        site / "bin",  # pip install --target
        site.parent.parent.parent / "bin",  # PREFIX/lib/python3.X/site-packages
        Path(sysconfig.get_path("scripts")),  # an editable install
    ]
    for folder in folders:
        if (folder / "warpas").is_file():
            return folder / "warpas"
    raise Error(f"the program warpas is in none of {', '.join(map(str, folders))}; install the wheel again")


@functools.cache
def _ask(option: str) -> str:
    return subprocess.run([program(), option], capture_output=True, text=True, check=True).stdout


def version() -> str:
    """The release and the build, as `0.1.0 (build 977a07824ff98588)`. It suits the key of a cache."""
    return _ask("--version").removeprefix("warpas ").partition(",")[0]


def has_target(target: str) -> bool:
    """Whether warpas makes code for the architecture of `target`, whatever its suffix."""
    number = re.fullmatch(r"sm_(\d+)[a-z]?", target)
    return number is not None and number[1] in _ask("--list-arch").split()
