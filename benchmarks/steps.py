"""One training step, in milliseconds: forward, loss, backward and optimiser."""

import statistics
from contextlib import nullcontext
from functools import partial

import torch

import hkr
from benchmarks.common import DEVICE, median_seconds
from benchmarks.peers import peer_network
from hkr.reports.text import markdown_table
from hkr.training.precision import has_fast_bfloat16

CASES = (
    ("D128-D128-D128-D128", (1, 28, 28), 256),
    ("D512-D512-D512", (3, 32, 32), 1024),
    ("U-C16-U-C32-D128-D128", (1, 28, 28), 128),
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


def stepper(network, x, side, autocast):
    """One step as a function. On a GPU ours and the limit are replayed; the peers read values back."""
    network, y = network.to(DEVICE), torch.arange(len(x), device=DEVICE) % 2
    loss, ours = hkr.HingeKRLoss(), side == "hkr"
    if ours:
        dtype = torch.bfloat16 if has_fast_bfloat16(x.device) else None
        optimizer = hkr.Muon(network, 0.01, polar_dtype=dtype)
    else:
        optimizer = torch.optim.Adam(network.parameters(), 1e-4, fused=True, capturable=x.is_cuda)

    def step(x):
        optimizer.zero_grad()
        with optimizer.trusted() if ours else nullcontext(), torch.autocast(DEVICE, torch.bfloat16, autocast):
            scores = network(x)
        value = loss.per_sample(scores.float(), y).mean()
        value.backward()
        optimizer.step()
        return value

    return partial(hkr.CudaGraph(step) if side in ("hkr", "Unconstrained") else step, x)


def milliseconds(networks, x):
    """Each side's time with the faster of float32 and bfloat16. The sides take turns, to share any noise."""
    modes = {False, has_fast_bfloat16(x.device)}
    steps = {
        (side, mode): stepper(build(), x, side, mode) for side, build in networks.items() for mode in modes
    }
    rounds = [
        {key: median_seconds(step, repeats=3, warm_up=1) for key, step in steps.items()} for _ in range(5)
    ]
    return {
        side: 1000 * min(statistics.median(times[side, mode] for times in rounds[1:]) for mode in modes)
        for side in networks
    }


def main(arguments):
    rows = []
    for layers, shape, batch in CASES:
        torch.manual_seed(0)
        x = torch.rand(batch, *shape, device=DEVICE)
        x = x.contiguous(memory_format=torch.channels_last) if "C" in layers else x
        ours, peer = (partial(build, layers, shape, 2) for build in (hkr.nn.build_network, peer_network))
        networks = {
            "hkr": ours,
            "Unconstrained": lambda ours=ours: hkr.freeze(ours()).requires_grad_(),
            "deel-torchlip": peer,
        }
        if "C" in layers:
            networks["orthogonium"] = partial(peer, "orthogonium")
        times = list(milliseconds(networks, x).values())
        cells = [f"{value:.2f}" for value in times] + [""] * (4 - len(times))
        rows.append([layers, f"{'×'.join(map(str, shape))}, {batch}", *cells, f"{times[0] / times[1]:.2f}"])
    print(markdown_table(HEADER, rows, left=2))
