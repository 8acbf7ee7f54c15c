"""Where bfloat16 makes training faster. No certificate depends on the choice."""

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from hkr.nn import freeze
from hkr.nn.head import evaluating

# Below this many operations a sample, casting to bfloat16 costs more than it saves.
_BFLOAT16_FROM = 600_000


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def gains_from_bfloat16_on_cpu(network: nn.Module, examples: Tensor) -> bool:
    if not has_fast_bfloat16(torch.device("cpu")):
        return False
    with evaluating(network):
        plain = freeze(network, examples.shape[1:])
    with FlopCounterMode(display=False) as counter:
        plain(examples[:1])
    return counter.get_total_flops() >= _BFLOAT16_FROM
