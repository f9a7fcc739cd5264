"""Splits NVRTC's options for a cubin into those for PTX and those that NVRTC would give its own ptxas."""

from collections.abc import Sequence
from dataclasses import dataclass

NO_PTX = "NVIDIA's compiler makes a cubin of it, but no PTX"

_LONG_NAMES = {
    "arch": "gpu-architecture",
    "dc": "device-c",
    "dlto": "dlink-time-opt",
    "ewp": "extensible-whole-program",
    "G": "device-debug",
    "lineinfo": "generate-line-info",
    "rdc": "relocatable-device-code",
    "w": "disable-warnings",
    "Xptxas": "ptxas-options",
}
_CARRIED_OVER = ("maxrregcount", "fmad", "split-compile", "device-stack-protector")
_WITH_VALUES = {*_CARRIED_OVER, "gpu-architecture", "ptxas-options", "relocatable-device-code", "dopt"}
# If a linker refused our object later, there would be no way back to NVIDIA's.
_OBJECT = "it is relocatable device code"
_OBSTACLES = {
    "device-c": _OBJECT,
    "extensible-whole-program": _OBJECT,
    "dlink-time-opt": "it is for link-time optimisation",
    "optix-ir": "it is for OptiX",
    "fdevice-syntax-only": "only its syntax is to be checked",
    "fdevice-sanitize": "it is to be instrumented",
}


@dataclass(frozen=True)
class Plan:
    target: str
    for_nvrtc: tuple[str, ...]
    for_warpas: tuple[str, ...]
    obstacle: str | None


def plan(options: Sequence[str], release: tuple[int, int]) -> Plan:
    given: dict[str, str] = {}
    for_nvrtc, for_ptxas = [], []
    words = iter(options)
    for word in words:
        name, equals, value = word.strip().lstrip("-").partition("=")
        name = _LONG_NAMES.get(name, name) if word.strip().startswith("-") else ""
        if name in _WITH_VALUES and not equals:
            value = next(words, "")
            word = f"{word.strip()}={value}"
        given[name] = value
        if name == "ptxas-options":
            for_ptxas.append(value)
        if name != "gpu-architecture":
            for_nvrtc.append(word)

    target = given.get("gpu-architecture", "")
    for_nvrtc.append(f"--gpu-architecture={target.replace('sm_', 'compute_')}")
    for_warpas = ["--cuda-release={}.{}".format(*release)]
    for_warpas += [f"--{name}={given[name]}" for name in _CARRIED_OVER if name in given]
    if "device-debug" in given and "dopt" not in given:
        for_warpas.append("--device-debug")
    elif given.keys() & {"device-debug", "generate-line-info"}:
        for_warpas.append("--generate-line-info")
    if "disable-warnings" in given:
        for_warpas.append("--disable-warnings")

    obstacles = [reason for name, reason in _OBSTACLES.items() if name in given]
    if given.get("relocatable-device-code", "false") != "false":
        obstacles.append(_OBJECT)
    if not target.startswith("sm_"):
        obstacles.append("its options name no real architecture")
    return Plan(target, tuple(for_nvrtc), (*for_warpas, *for_ptxas), next(iter(obstacles), None))
