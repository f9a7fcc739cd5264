import io
import sys

import pytest
import warpas
from support import (
    FIXTURES,
    GREEDY,
    HEADER,
    REFUSED,
    SAXPY,
    TEMPLATE,
    UNFUSED_SAXPY,
    check_saxpy,
    is_ours,
    needs,
    outcomes,
    tools,
)

pytestmark = needs("cuda-core", "nvidia-cuda-nvrtc", "nvidia-nvjitlink")


def program(source, kind="c++", arch="sm_90", **options):
    from cuda import core

    return core.Program(source, kind, core.ProgramOptions(arch=arch, **options))


def link(*inputs, **options):
    from cuda import core

    inputs = [core.ObjectCode.from_ptx(each.encode()) if isinstance(each, str) else each for each in inputs]
    return core.Linker(*inputs, options=core.LinkerOptions(arch="sm_90", **options))


def test_a_name_that_was_imported_earlier_is_routed():
    exec("from cuda.core import Program as Earlier, ProgramOptions", vars(sys.modules["__main__"]))
    warpas.install(strict=True)
    from __main__ import Earlier, ProgramOptions

    check_saxpy(Earlier(SAXPY, "c++", ProgramOptions(arch="sm_86")).compile("cubin").code)
    assert outcomes() == [("cuda.core", "sm_86", "saxpy", None)]


def test_options_names_and_the_log():
    warpas.install(strict=True)
    log = io.StringIO()
    program(GREEDY, max_register_count=32, ptxas_options="-v").compile("cubin", logs=log)
    assert "Used 32 registers" in log.getvalue()
    for options, fuses in [({}, True), ({"fma": False}, False), ({"debug": True}, False)]:
        cubin = program(UNFUSED_SAXPY, **options).compile("cubin").code
        check_saxpy(cubin)
        assert ("FFMA" in tools("disasm", cubin=cubin)) == fuses
    compiled = program(TEMPLATE, name="fill.cu").compile("cubin", ["fill<int>"])
    assert (compiled.name, compiled.symbol_mapping) == ("fill.cu", {"fill<int>": b"_Z4fillIiEvPT_"})


def test_the_cache_is_kept_apart():
    from cuda.core.utils import InMemoryProgramCache

    cache = InMemoryProgramCache()
    assert not is_ours(program(SAXPY).compile("cubin", cache=cache).code)
    warpas.install()
    for _ in range(2):
        check_saxpy(program(SAXPY).compile("cubin", cache=cache).code)
    assert len(cache) == 2 and len(outcomes()) == 1


def test_ptx_and_link_time_optimisation():
    warpas.install(strict=True)
    ptx = (FIXTURES / "saxpy.ptx").read_text()
    check_saxpy(program(ptx, "ptx").compile("cubin").code)
    linker = link(ptx, verbose=True)
    check_saxpy(linker.link("cubin").code)
    assert "Used" in linker.get_info_log() and not linker.is_closed and linker.handle
    linker.close()
    assert linker.is_closed

    parts = [program(source, link_time_optimization=True).compile("ltoir") for source in (SAXPY, GREEDY)]
    linker = link(*parts, link_time_optimization=True, max_register_count=32, ptxas_options="-v")
    check_saxpy(linker.link("cubin").code)
    assert "Used 32 registers" in linker.get_info_log()


def test_private_names_of_two_inputs_stay_apart():
    warpas.install()

    def module(kernel, value):
        return (
            f"{HEADER}.global .u32 own = {value};\n.visible .entry {kernel}(.param .u64 p) {{ .reg .b64 a;"
            ".reg .b32 r; ld.param.u64 a, [p]; ld.global.u32 r, [own]; st.global.u32 [a], r; ret; }"
        )

    cubin = link(module("first", 1), module("second", 2)).link("cubin").code
    if is_ours(cubin):
        for kernel, value in [("first", 1), ("second", 2)]:
            buffers = [{"type": "u32", "count": 1, "init": 0, "expect": value}]
            check_saxpy(cubin, entry=kernel, params=[{"buffer": 0}], buffers=buffers)
    else:
        assert "own" in warpas.report().passed_on[0].reason


def test_nvidia_gets_what_warpas_cannot_do():
    warpas.install()
    assert not is_ours(program(SAXPY, arch="sm_120").compile("cubin").code)
    compiled = program(REFUSED + TEMPLATE).compile("cubin", ["fill<int>"])
    assert not is_ours(compiled.code) and "fill<int>" in compiled.symbol_mapping
    part = program(REFUSED, link_time_optimization=True).compile("ltoir")
    assert not is_ours(link(part, link_time_optimization=True).link("cubin").code)
    part = program(SAXPY, relocatable_device_code=True).compile("cubin")
    assert not is_ours(link(part).link("cubin").code)
    with pytest.raises(Exception, match="oops"):
        program("oops").compile("cubin")
    reasons = [each.reason for each in warpas.report().passed_on]
    for reason, expected in zip(
        reasons, ["no target", "txq", "txq", "relocatable", "from cubin"], strict=True
    ):
        assert expected in reason
    with pytest.raises(Exception, match="rett"):
        link(HEADER + ".entry k() { rett; }")
