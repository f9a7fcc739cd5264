"""A Triton matrix product and a causal attention, against PyTorch in single precision."""

import torch
import triton
import triton.language as tl


@triton.jit
def product(left, right, out, size, TILE: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, size, STEP):
        inner = start + tl.arange(0, STEP)
        a = tl.load(left + rows[:, None] * size + inner[None, :])
        b = tl.load(right + inner[:, None] * size + columns[None, :])
        total = tl.dot(a, b, total)
    tl.store(out + rows[:, None] * size + columns[None, :], total)


@triton.jit
def attention(queries, keys, values, out, length, WIDTH: tl.constexpr, TILE: tl.constexpr):
    head = tl.program_id(1) * length * WIDTH
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    features = tl.arange(0, WIDTH)[None, :]
    query = tl.load(queries + head + rows[:, None] * WIDTH + features)
    peak = tl.full((TILE,), -float("inf"), tl.float32)
    mass = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        seen = start + tl.arange(0, TILE)
        places = head + seen[:, None] * WIDTH + features
        scores = tl.dot(query, tl.trans(tl.load(keys + places))) * WIDTH**-0.5
        scores = tl.where(rows[:, None] >= seen[None, :], scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        mass, peak = mass * decay + tl.sum(weights, 1), higher
        total = tl.dot(weights.to(tl.float16), tl.load(values + places), total * decay[:, None])
    tl.store(out + head + rows[:, None] * WIDTH + features, total / mass[:, None])


def check(kernel, got, want):
    assert b"assembled by warpas" in kernel.asm["cubin"], f"another assembler made {kernel.name}"
    torch.testing.assert_close(got.cpu(), want, atol=1e-2, rtol=1e-2)


def main():
    torch.manual_seed(0)
    left, right = torch.randn(2, 512, 512).half()
    out = torch.empty(512, 512, device="cuda")
    kernel = product[4, 4](left.cuda(), right.cuda(), out, 512, TILE=128, STEP=64, num_warps=8)
    check(kernel, out, left.float() @ right.float())

    inputs = torch.randn(3, 4, 256, 64).half()
    out = torch.empty(4, 256, 64, device="cuda")
    kernel = attention[4, 4](*inputs.cuda(), out, 256, WIDTH=64, TILE=64)
    check(kernel, out, torch.nn.functional.scaled_dot_product_attention(*inputs.float(), is_causal=True))
    print("right")


if __name__ == "__main__":
    main()
