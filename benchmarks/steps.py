"""One training step, in milliseconds: forward, loss, backward and optimiser."""

from contextlib import nullcontext

import torch

import hkr
from benchmarks.common import DEVICE, median_seconds
from benchmarks.peers import peer_network
from hkr.reports.text import markdown_table
from hkr.training.modules import has_fast_bfloat16

CASES = (
    ("D128-D128-D128-D128", (1, 28, 28), 256),
    ("D512-D512-D512", (3, 32, 32), 1024),
    ("U-C16-C16-U-C64-C64-D128", (1, 28, 28), 128),
    ("U-C16-U-C48-C48-U-C96-C96-U-C96-D128", (3, 64, 64), 128),
    ("C32-C32-U-C64-C64-U-C128-C128-U-C128-D128", (3, 32, 32), 64),
)
HEADER = (
    "Layers",
    "Input, batch",
    "hkr",
    "Unconstrained",
    "deel-torchlip",
    "orthogonium",
    "hkr / unconstrained",
)


def step_milliseconds(network, x, ours=False):
    """Every side gets channels-last input, and the faster of float32 and bfloat16 autocast."""
    network.to(DEVICE)
    y = torch.arange(len(x), device=DEVICE) % 2
    loss, bfloat16 = hkr.HingeKRLoss(), has_fast_bfloat16(x.device)
    if ours:
        optimizer = hkr.Muon(network, 0.01, polar_dtype=torch.bfloat16 if bfloat16 else None)
    else:
        optimizer = torch.optim.Adam(network.parameters(), 1e-4, fused=True)

    def step(autocast):
        optimizer.zero_grad()
        with optimizer.trusted() if ours else nullcontext(), torch.autocast(DEVICE, torch.bfloat16, autocast):
            scores = network(x)
        loss.per_sample(scores.float(), y).mean().backward()
        optimizer.step()

    times = [median_seconds(lambda mode=mode: step(mode), repeats=7, warm_up=2) for mode in {False, bfloat16}]
    return 1000 * min(times)


def main(arguments):
    rows = []
    for layers, shape, batch in CASES:
        torch.manual_seed(0)
        x = torch.rand(batch, *shape, device=DEVICE)
        x = x.contiguous(memory_format=torch.channels_last) if "C" in layers else x
        network = hkr.nn.build_network(layers, shape, 2)
        times = [
            step_milliseconds(network, x, ours=True),
            step_milliseconds(hkr.freeze(network).requires_grad_(), x),
            step_milliseconds(peer_network(layers, shape, 2), x),
        ]
        if "C" in layers:
            times.append(step_milliseconds(peer_network(layers, shape, 2, "orthogonium"), x))
        cells = [f"{value:.1f}" for value in times] + [""] * (4 - len(times))
        rows.append([layers, f"{'×'.join(map(str, shape))}, {batch}", *cells, f"{times[0] / times[1]:.2f}"])
    print(markdown_table(HEADER, rows, left=2))
