"""Computes the norms of long rows with Triton, and prints its own time."""

import torch
import triton
import triton.language as tl


@triton.jit
def row_norms(rows, norms, length, TILE: tl.constexpr):
    squares = tl.zeros((TILE,), tl.float32)
    for start in range(0, length, TILE):
        values = tl.load(rows + tl.program_id(0) * length + start + tl.arange(0, TILE))
        squares += values * values
    tl.store(norms + tl.program_id(0), tl.sqrt(tl.sum(squares)))


def main() -> None:
    rows = (torch.arange(128 << 17) % 1000 / 1000).reshape(128, -1).cuda()
    norms = torch.empty(128, device="cuda")
    milliseconds = triton.testing.do_bench(lambda: row_norms[(128,)](rows, norms, rows.shape[1], TILE=512))
    print(f"{1000 * milliseconds:.1f} us, first norm {norms[0].item():.6f}")


if __name__ == "__main__":
    main()
