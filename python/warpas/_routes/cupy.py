"""CuPy: NVRTC stops at PTX, and warpas makes the cubin."""

import functools
import io
from collections.abc import Sequence
from typing import Any

import cupy
from cupy.cuda import compiler

from .._assemble import Source
from . import nvrtc
from .route import Route, require_version


def install(route: Route) -> bool:
    require_version(cupy.__version__, (13, 0), (14, 99))
    if cupy.cuda.runtime.is_hip:
        return False
    # Every private name is looked up before the first change.
    program, preprocess, nvcc = compiler._NVRTCProgram, compiler._preprocess, compiler.compile_using_nvcc
    nvrtc_version, preprocessed = compiler._get_nvrtc_version, compiler._empty_file_preprocess_cache

    class Program(program):  # type: ignore[misc, valid-type]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            # NVRTC takes name expressions only before a program's first compile.
            self._make_twin = functools.partial(program, *args, **kwargs)

        def compile(self, options: Sequence[str] = (), log_stream: Any = None) -> Any:
            theirs = functools.partial(super().compile, options, log_stream)
            plan = nvrtc.plan(options, nvrtc_version())
            if self.method == "ptx" and self.src:
                route.pass_on(plan.target, "CuPy hands its PTX to the driver")
            if self.method != "cubin" or not route.accepts(plan.target, plan.obstacle):
                return theirs()
            twin, log = self._make_twin(), io.StringIO()
            twin.method = "ptx"
            try:
                ptx, names = twin.compile(plan.for_nvrtc, log)
            except compiler.CompileException:
                ptx = None
            if ptx is None:
                # A mistake in the source is raised here, with the user's own options.
                compiled = theirs()
                route.pass_on(plan.target, nvrtc.NO_PTX)
                return compiled
            assembly = route.assemble([Source(self.name, ptx)], plan.target, plan.for_warpas)
            if assembly is None:
                return theirs()
            if log_stream is not None:
                log_stream.write(log.getvalue() + assembly.log)
            return assembly.cubin, names

    @functools.wraps(preprocess)
    def tagged_preprocess(*args: Any, **kwargs: Any) -> str:
        """The result stands for the compiler in the key of CuPy's cache."""
        return f"{preprocess(*args, **kwargs)}\n// {route.cache_tag}"

    @functools.wraps(nvcc)
    def recorded_nvcc(
        source: str, options: Any = (), arch: str | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        if kwargs.get("code_type") != "ptx":
            route.pass_on(f"sm_{arch or compiler._get_arch()}", "it uses CuPy's nvcc backend")
        return nvcc(source, options, arch, *args, **kwargs)

    compiler._NVRTCProgram = Program
    compiler._preprocess = tagged_preprocess
    compiler.compile_using_nvcc = recorded_nvcc
    preprocessed.clear()
    return True
