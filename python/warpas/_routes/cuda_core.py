"""cuda.core: subclasses of `Program` and `Linker` that stop NVIDIA's libraries at PTX.

The originals are extension types, whose methods cannot be replaced.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from cuda import core
from cuda.bindings import nvjitlink
from cuda.bindings import nvrtc as library

from .._assemble import Source
from .._results import Assembly
from . import nvrtc
from .imports import rebind
from .route import Route, require_version

TheirProgram, TheirLinker = core.Program, core.Linker

_LINK_OBSTACLES = ("kernels_used", "variables_used", "split_compile", "split_compile_extended", "incremental")
_PCH_OPTIONS = ("pch", "create_pch", "use_pch")


def install(route: Route) -> bool:
    require_version(core.__version__, (1, 0), (1, 99))
    _Routed.route = route
    for theirs, ours in ((TheirProgram, Program), (TheirLinker, Linker)):
        rebind(theirs, ours, lambda module: not module.startswith((__name__, "cuda.core.")))
    return True


class _Routed:
    """nvJitLink assembles PTX as soon as it gets it. So it gets none that warpas has assembled, unless the
    user asks for its handle."""

    route: Route
    _assembly: Assembly | None = None
    _postponed: Callable[[], None] | None = None
    _was_closed = False

    def _start_after(self, assembly: Assembly | None, start: Callable[[], None]) -> None:
        self._assembly, self._postponed = assembly, start
        if assembly is None:
            self._start()

    def _start(self) -> None:
        start, self._postponed = self._postponed, None
        if start:
            start()

    @property
    def handle(self) -> Any:
        self._start()
        return super().handle  # type: ignore[misc]

    @property
    def is_closed(self) -> bool:
        return self._was_closed

    def close(self) -> None:
        self._postponed, self._was_closed = None, True
        super().close()  # type: ignore[misc]


class Program(_Routed, TheirProgram):  # type: ignore[misc, valid-type]
    __doc__ = TheirProgram.__doc__

    def __init__(self, code: Any, code_type: str, options: Any = None) -> None:
        options = core.ProgramOptions() if options is None else options
        options = core.ProgramOptions(**options) if isinstance(options, dict) else options
        self._recipe = code, code_type.lower(), options
        assembly = None
        if code_type.lower() == "ptx" and isinstance(code, str):
            assembly = _assemble_for_linker(self.route, [Source(options.name, code.encode())], options)
        self._start_after(assembly, functools.partial(TheirProgram.__init__, self, code, code_type, options))

    @property
    def backend(self) -> Any:
        self._start()
        return super().backend

    def compile(
        self, target_type: str, name_expressions: Sequence[str] = (), logs: Any = None, *, cache: Any = None
    ) -> Any:
        code, code_type, options = self._recipe
        # cuda.core refuses a cache with name expressions.
        if target_type != "cubin" or self.is_closed or (cache is not None and name_expressions):
            self._start()
            return super().compile(target_type, name_expressions, logs, cache=cache)
        if cache is None:
            return self._compile_cubin(name_expressions, logs)
        from cuda.core.utils import make_program_cache_key

        key = make_program_cache_key(code=code, code_type=code_type, options=options, target_type=target_type)
        key += self.route.cache_tag.encode()
        if (cubin := cache.get(key)) is not None:
            return core.ObjectCode.from_cubin(cubin, name=options.name)
        cache[key] = compiled = self._compile_cubin((), logs)
        return compiled

    def _compile_cubin(self, name_expressions: Sequence[str], logs: Any) -> Any:
        _, code_type, options = self._recipe
        if self._assembly:
            return core.ObjectCode.from_cubin(self._assembly.cubin, name=options.name)
        if code_type == "c++":
            words = [word.decode() for word in options.as_bytes("nvrtc")]
            plan = nvrtc.plan(words, library.nvrtcVersion()[1:])
            # cuda.core manages their heap within its own `compile`.
            has_pch = any(getattr(options, name) for name in _PCH_OPTIONS)
            if self.route.accepts(plan.target, "it uses precompiled headers" if has_pch else plan.obstacle):
                return self._compile_source(plan, name_expressions, logs)
        return super().compile("cubin", name_expressions, logs)

    def _compile_source(self, plan: nvrtc.Plan, name_expressions: Sequence[str], logs: Any) -> Any:
        def theirs() -> Any:
            # NVRTC takes name expressions only before a program's first compile.
            return TheirProgram(*self._recipe).compile("cubin", name_expressions, logs)

        handle, name = self.handle, self._recipe[2].name
        encoded = {each: each.encode() if isinstance(each, str) else each for each in name_expressions}
        words = [word.encode() for word in plan.for_nvrtc]
        results = [library.nvrtcAddNameExpression(handle, each) for each in encoded.values()]
        results.append(library.nvrtcCompileProgram(handle, len(words), words))
        if any(status for (status,) in results):
            compiled = theirs()
            self.route.pass_on(plan.target, nvrtc.NO_PTX)
            return compiled
        ptx = _text(library.nvrtcGetPTXSize, library.nvrtcGetPTX, handle)
        assembly = self.route.assemble([Source(name, ptx)], plan.target, plan.for_warpas)
        if assembly is None:
            return theirs()
        log = _text(library.nvrtcGetProgramLogSize, library.nvrtcGetProgramLog, handle)
        if logs is not None and (log or assembly.log):
            logs.write(log.decode(errors="backslashreplace") + assembly.log)
        names = {each: library.nvrtcGetLoweredName(handle, text)[1] for each, text in encoded.items()}
        return core.ObjectCode.from_cubin(assembly.cubin, name=name, symbol_mapping=names)


class Linker(_Routed, TheirLinker):  # type: ignore[misc, valid-type]
    __doc__ = TheirLinker.__doc__

    def __init__(self, *object_codes: Any, options: Any = None) -> None:
        options = core.LinkerOptions() if options is None else options
        options = core.LinkerOptions(**options) if isinstance(options, dict) else options
        self._inputs, self._options, self._log = object_codes, options, ""
        self._kinds = {getattr(each, "code_type", "") for each in object_codes}
        assembly = None
        if self._kinds == {"ptx"}:
            assembly = _assemble_for_linker(self.route, list(map(_source, object_codes)), options)
        start = functools.partial(TheirLinker.__init__, self, *object_codes, options=options)
        self._start_after(assembly, start)

    def link(self, target_type: str) -> Any:
        if target_type == "cubin" and not self.is_closed:
            if self._kinds == {"ltoir"} and self._options.link_time_optimization:
                self._assembly = self._assembly or self._optimise_and_assemble()
            elif self._kinds != {"ptx"}:
                kinds = " and ".join(sorted(self._kinds))
                self.route.pass_on(_target(self._options), f"it is linked from {kinds}")
            if self._assembly:
                return core.ObjectCode.from_cubin(self._assembly.cubin, name=self._options.name)
        self._start()
        return super().link(target_type)

    def _optimise_and_assemble(self) -> Assembly | None:
        options, target = self._options, _target(self._options)
        if not self.route.accepts(target, _link_obstacle(options)):
            return None
        try:
            twin = TheirLinker(*self._inputs, options=dataclasses.replace(options, ptx=True))
            ptx = twin.link("ptx")
        except nvjitlink.nvJitLinkError as error:
            self.route.pass_on(target, f"nvJitLink makes no PTX of it: {error}")
            return None
        self._log = twin.get_info_log()
        twin.close()
        return self.route.assemble([_source(ptx)], target, _link_options(options))

    def get_info_log(self) -> str:
        return self._log + self._assembly.log if self._assembly else str(super().get_info_log())

    def get_error_log(self) -> str:
        return "" if self._assembly else str(super().get_error_log())


def _text(get_size: Callable[..., Any], get: Callable[..., Any], handle: Any) -> bytes:
    buffer = bytearray(get_size(handle)[1])
    get(handle, buffer)
    return bytes(buffer.rstrip(b"\0"))


def _source(ptx: Any) -> Source:
    text = ptx.code if isinstance(ptx.code, bytes | bytearray) else Path(ptx.code).read_bytes()
    return Source(ptx.name or "input.ptx", bytes(text))


def _target(options: Any) -> str:
    return options.arch or f"sm_{core.Device().arch}"


def _assemble_for_linker(route: Route, sources: Sequence[Source], options: Any) -> Assembly | None:
    """`options` are a linker's or a program's, whose fields have the same names."""
    target = _target(options)
    is_accepted = route.accepts(target, _link_obstacle(options))
    return route.assemble(sources, target, _link_options(options)) if is_accepted else None


def _link_obstacle(options: Any) -> str | None:
    if TheirLinker.which_backend() != "nvJitLink":
        return "cuda.core links with the driver"
    return next(
        (f"it has the option {name}" for name in _LINK_OBSTACLES if getattr(options, name, None)), None
    )


def _link_options(options: Any) -> list[str]:
    values = {
        "cuda-release": "{}.{}".format(*nvjitlink.version()),
        "maxrregcount": options.max_register_count,
        "fmad": options.fma,
        "opt-level": getattr(options, "optimization_level", None),
    }
    switches = {
        "device-debug": options.debug,
        "generate-line-info": options.lineinfo and not options.debug,
        "verbose": getattr(options, "verbose", None),
    }
    extra = options.ptxas_options or ()
    return [
        *(f"--{name}={value}" for name, value in values.items() if value is not None),
        *(f"--{name}" for name, is_on in switches.items() if is_on),
        *([extra] if isinstance(extra, str) else extra),
    ]
