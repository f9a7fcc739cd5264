import multiprocessing
import os
import subprocess

import pytest
import warpas
from support import FIXTURES, HEADER, check_saxpy, is_ours, needs, outcomes

pytestmark = needs("triton")


def build(capability=90):
    import triton
    import triton.language as tl
    from triton.backends.compiler import GPUTarget

    globals()["tl"] = tl

    @triton.jit
    def saxpy(count, a, x, y):
        index = tl.program_id(0) * 64 + tl.arange(0, 64)
        inside = index < count
        tl.store(y + index, a * tl.load(x + index, inside) + tl.load(y + index, inside), inside)

    source = triton.compiler.ASTSource(saxpy, {"count": "i32", "a": "fp32", "x": "*fp32", "y": "*fp32"})
    return triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": 2}).asm["cubin"]


def test_warpas_assembles_and_the_caches_stay_apart():
    assert not is_ours(build())
    warpas.install()
    # Triton adds two pointers to scratch memory.
    params = [{"u32": 100}, {"f32": 2.0}, {"buffer": 0}, {"buffer": 1}, {"u64": 0}, {"u64": 0}]
    for _ in range(2):
        check_saxpy(build(), params=params)
    assert outcomes() == [("Triton", "sm_90a", "saxpy", None)]


def test_child_processes_are_routed_and_reported():
    warpas.install()
    import triton  # noqa: F401

    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert is_ours(pool.apply(build, [80]))
        assert not is_ours(pool.apply(build, [120]))
    assert outcomes() == [
        ("Triton", "sm_80", "saxpy", None),
        ("Triton", "sm_120a", "saxpy", "warpas has no target sm_120a"),
    ]


def test_strict_mode():
    warpas.install(strict=True)
    with pytest.raises(Exception, match=r"strict=True"):
        build(120)


def test_refused_ptx_goes_to_the_ptxas_that_was_chosen(tmp_path):
    from triton import knobs

    chosen = tmp_path / "it's $mine"
    chosen.write_text(f'#!/bin/sh\necho chosen >&2\nexec {knobs.nvidia.ptxas.path} "$@"\n')
    chosen.chmod(0o755)
    knobs.nvidia.ptxas = str(chosen)
    warpas.install()
    assert knobs.nvidia.ptxas.path == os.environ["TRITON_PTXAS_PATH"] != str(chosen)

    refused, cubin = tmp_path / "a query.ptx", tmp_path / "cubin"
    refused.write_text(
        HEADER + ".entry query() { .reg .b64 t; .reg .b32 r;"
        "txq.normalized_coords.b32 r, [t]; st.u32 [t], r; }"
    )
    for ptx, is_passed_on in [(refused, True), (FIXTURES / "saxpy.ptx", False)]:
        command = [knobs.nvidia.ptxas.path, ptx, "-o", cubin, "-v", "-arch", "sm_89"]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "Used" in said and ("chosen" in said) == is_passed_on != is_ours(cubin.read_bytes())
    first, second = outcomes()
    assert first[:3] == ("Triton", "sm_89", "query") and "txq" in first[3]
    assert second == ("Triton", "sm_89", "saxpy", None)
