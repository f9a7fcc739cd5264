import importlib.metadata
import os
import pickle
import subprocess
import threading

import pytest
import warpas
from support import FIXTURES, HEADER, check_saxpy, tools

SAXPY = FIXTURES / "saxpy.ptx"
GREEDY = (
    HEADER
    + ".entry greedy(.param .u64 p) { .reg .b64 a; .reg .b32 r<100>; ld.param.u64 a, [p];\n"
    + "".join(f"ld.volatile.global.u32 r{index}, [a];\n" for index in range(100))
    + "".join(f"st.volatile.global.u32 [a], r{index};\n" for index in range(100))
    + "ret; }"
)
PRODUCT = (
    HEADER + ".entry product(.param .u64 p) { .reg .b64 a; .reg .f32 x, y; ld.param.u64 a, [p];"
    "ld.f32 x, [a]; mul.f32 y, x, x; add.f32 y, y, x; st.f32 [a], y; ret; }"
)


def test_a_fixture_assembles_and_runs():
    assembly = warpas.assemble(SAXPY.read_text(), target="sm_90")
    check_saxpy(assembly.cubin)
    assert list(assembly.kernels) == ["saxpy"]
    assert (assembly.warnings, assembly.log) == ((), "")


def test_the_programs_are_native_and_make_the_same_bytes(tmp_path):
    assert warpas.program().read_bytes().startswith(b"\x7fELF")
    subprocess.run([warpas.program(), "-arch=sm_86", SAXPY, "-o", tmp_path / "cubin"], check=True)
    assert warpas.assemble(SAXPY, "sm_86").cubin == (tmp_path / "cubin").read_bytes()
    assert warpas.version().startswith(importlib.metadata.version("warpas") + " (build ")


def test_text_as_users_save_it_gives_the_same_cubin():
    text = "// Größe\n" + SAXPY.read_text()
    forms = [text.encode() + b"\0", text.encode("utf-16"), "\ufeff" + text.replace("\n", "\r\n")]
    assert {warpas.assemble(form, "sm_80").cubin for form in forms} == {warpas.assemble(text, "sm_80").cubin}


def test_resources_and_warnings():
    assert warpas.assemble(GREEDY, "sm_90").kernels["greedy"].registers > 100
    assembly = warpas.assemble(GREEDY, "sm_80", max_registers=32, options=["-warn-spills", "-v"])
    kernel = assembly.kernels["greedy"]
    assert kernel.registers <= 32 and kernel.spill_store_bytes > 0 and kernel.constant_banks[0] > 0
    assert f"{kernel.spill_store_bytes} bytes spill stores" in assembly.log
    assert [(each.severity, "spilled" in each.message) for each in assembly.warnings] == [("warning", True)]
    with pytest.raises(warpas.AssemblyError) as raised:
        warpas.assemble(GREEDY, "sm_80", max_registers=32, options=["-warn-spills", "-Werror"])
    assert [each.severity for each in raised.value.diagnostics] == ["warning", "fatal"]


@pytest.mark.parametrize(
    ("options", "fuses"), [({}, True), ({"fmad": False}, False), ({"opt_level": 0}, False)]
)
def test_options_reach_the_code(options, fuses):
    assert ("FFMA" in tools("disasm", cubin=warpas.assemble(PRODUCT, "sm_90", **options).cubin)) == fuses


def test_objects_and_line_tables():
    cubin = warpas.assemble(SAXPY, "sm_90", relocatable=True, line_info=True, threads=1).cubin
    assert cubin[16] == 1 and b".nv_debug_line_sass" in cubin


def test_errors_keep_their_structure():
    with pytest.raises(warpas.AssemblyError) as raised:
        warpas.assemble(HEADER + ".entry oops() { rett; }", "sm_75", name="-my kernel.ptx")
    error = pickle.loads(pickle.dumps(raised.value))
    first = error.diagnostics[0]
    assert (first.severity, first.location) == ("error", warpas.Location("-my kernel.ptx", 4, 17))
    assert "`ret`" in first.hint
    assert str(error).startswith("-my kernel.ptx:4:17: error: ") and "^^^^" in str(error)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("sm_120", [], "makes code for sm_75"),
        ("compute_90", [], "virtual"),
        ("sm_90", ["--maxregcount=32"], "did you mean --maxrregcount"),
    ],
)
def test_mistakes_in_the_arguments(target, options, message):
    with pytest.raises(ValueError, match=message):
        warpas.assemble(SAXPY, target, options=options)


def test_other_threads_run_meanwhile(tmp_path):
    # The assembler waits for its options, which only another thread of ours can write.
    pipe = tmp_path / "options"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=["-v"], daemon=True).start()
    assert "Used" in warpas.assemble(SAXPY, "sm_90", options=[f"--options-file={pipe}"]).log
