"""One training step (forward, loss, backward and optimiser), in milliseconds and in operators."""

import statistics
from functools import partial

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import hkr
from benchmarks.common import DEVICE, median_seconds
from benchmarks.peers import peer_network
from hkr.fit.precision import has_fast_bfloat16
from hkr.nn.kernel_batches import kernels_composed_together
from hkr.reports.text import markdown_table

CASES = (
    ("D128-D128-D128-D128", (1, 28, 28), 256),
    ("D512-D512-D512", (3, 32, 32), 1024),
    ("U-C16-U-C32-D128-D128", (1, 28, 28), 128),
    ("U-C16-C16-U-C64-C64-D128", (1, 28, 28), 128),
    ("U-C16-U-C48-C48-U-C96-C96-U-C96-D128", (3, 64, 64), 128),
    ("C32-C32-U-C64-C64-U-C128-C128-U-C128-D128", (3, 32, 32), 64),
)


class OperatorCount(TorchDispatchMode):
    """Counts the operators that compute or copy, and would launch a kernel on a GPU. Views do not."""

    count = 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        is_view = operator.is_view or operator is torch.ops.aten._unsafe_view.default
        self.count += operator.namespace == "aten" and not is_view
        return operator(*arguments, **(options or {}))


def stepper(network, x, side, bfloat16):
    """One step on the batch `x`, as a function. The side "hkr" has Muon, and the others fused Adam."""
    network, y, loss = network.to(x.device), torch.arange(len(x), device=x.device) % 2, hkr.HingeKRLoss()
    forward = torch.autocast(x.device.type, torch.bfloat16)(network) if bfloat16 else network
    if side.startswith("hkr"):
        optimizer = hkr.Muon(
            network, 0.01, polar_dtype=torch.bfloat16 if has_fast_bfloat16(x.device) else None
        )

        def scores(x):
            for group in optimizer.param_groups:
                group["lr"] *= 0.999  # as under a schedule, so that no kernel can be cached for one rate
            with optimizer.trusted(), kernels_composed_together(network):
                return forward(x)
    else:
        optimizer = torch.optim.Adam(network.parameters(), 1e-4, fused=True, capturable=x.is_cuda)
        scores = forward

    def step(x):
        optimizer.zero_grad()
        value = loss.per_sample(scores(x).float(), y).mean()
        value.backward()
        optimizer.step()
        return value

    return partial(hkr.CudaGraph(step) if side.endswith("CUDA graph") else step, x)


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


def operators(network, shape, side, device):
    step = stepper(network, torch.rand(2, *shape, device=device), side, bfloat16=False)
    step()  # the first one makes the optimiser's state
    with OperatorCount() as counter:
        step()
    return counter.count


def time_table(graphs=False):
    """The header and rows. `graphs` adds our step as a CUDA graph, which the peers' steps cannot be."""
    sides = ["hkr", *["hkr, CUDA graph"] * graphs, "Unconstrained", "deel-torchlip", "orthogonium"]
    rows = []
    for layers, shape, batch in CASES:
        torch.manual_seed(0)
        x = torch.rand(batch, *shape, device=DEVICE)
        x = x.contiguous(memory_format=torch.channels_last) if "C" in layers else x
        ours, peer = (partial(build, layers, shape, 2) for build in (hkr.nn.build_network, peer_network))
        networks = {side: ours for side in sides if side.startswith("hkr")}
        networks |= {"Unconstrained": partial(unconstrained, ours), "deel-torchlip": peer}
        if "C" in layers:
            networks["orthogonium"] = partial(peer, "orthogonium")
        times = milliseconds(networks, x)
        cells = [f"{times[side]:.2f}" if side in times else "" for side in sides]
        ratio = f"{times['hkr'] / times['Unconstrained']:.2f}"
        rows.append([layers, f"{'×'.join(map(str, shape))}, {batch}", *cells, ratio])
    return ["Layers", "Input, batch", *sides, "hkr / unconstrained"], rows


def unconstrained(build):
    """The same layers with free weights."""
    network = build()
    for index, layer in enumerate(network):
        if hasattr(layer, "frozen_copy"):
            network[index] = layer.frozen_copy()
    return network


def operator_table():
    """Muon batches its matrices on the meta device as on a GPU, so the counts need no GPU."""
    rows = []
    for layers, shape, _ in CASES:
        ours = [operators(hkr.nn.build_network(layers, shape, 2), shape, "hkr", on) for on in ("cpu", "meta")]
        peer = operators(peer_network(layers, shape, 2), shape, "deel-torchlip", "cpu")
        rows.append([layers, *map(str, [*ours, peer]), f"{ours[1] / peer:.2f}"])
    return ["Layers", "hkr on a CPU", "hkr on a GPU", "deel-torchlip", "hkr on a GPU / deel-torchlip"], rows


def main(arguments):
    print(markdown_table(*time_table(), left=2), markdown_table(*operator_table()), sep="\n\n")
