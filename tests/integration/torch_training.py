"""One training step of a small transformer under torch.compile, against eager PyTorch on the CPU."""

import copy
import os
from pathlib import Path

import torch
from torch import nn

WORDS, WIDTH = 200, 64


def step(model, run, tokens):
    logits = run(tokens[:, :-1])
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=1.0).step()
    return [value.detach().cpu() for value in (loss, *model.parameters())]


def main():
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 256, dropout=0.0, activation="gelu", batch_first=True)
    reference = nn.Sequential(nn.Embedding(WORDS, WIDTH), layer, nn.Linear(WIDTH, WORDS))
    model = copy.deepcopy(reference).cuda()
    tokens = torch.randint(WORDS, (8, 33))
    got = step(model, torch.compile(model), tokens.cuda())
    torch.testing.assert_close(got, step(reference, reference, tokens), atol=1e-4, rtol=1e-3)

    caches = [Path(os.environ[name]) for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")]
    cubins = [path for cache in caches for path in cache.rglob("*.cubin")]
    foreign = [path.name for path in cubins if b"assembled by warpas" not in path.read_bytes()]
    assert cubins and not foreign, f"of {len(cubins)} cubins, another assembler made {foreign}"
    print(f"right: {len(cubins)} cubins")


if __name__ == "__main__":
    main()
