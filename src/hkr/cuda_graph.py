"""A small network's step is hundreds of short kernels, and launching them takes longer than running them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_CALLS_BEFORE_CAPTURE = 3  # Optimisers and CUDA's libraries make their state in the first few.


class CudaGraph:
    """Calls `function` as it is a few times, then records its kernels once and replays them.

    `function` takes tensors and numbers, and returns one tensor. On a GPU the numbers reach it as tensors,
    so they may change from call to call. Whatever else it reads from Python is fixed by the recording, and
    it must not read a value back from the GPU. On the CPU, or with new shapes, it is simply called.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self._calls = 0
        self._inputs: list[Tensor] = []

    def __call__(self, *arguments: Tensor | float) -> Tensor:
        device = next((a.device for a in arguments if isinstance(a, Tensor) and a.is_cuda), None)
        if device is None:
            return self.function(*arguments)
        tensors = [a if isinstance(a, Tensor) else torch.full((), float(a), device=device) for a in arguments]
        if not self._inputs:
            self._inputs = [torch.empty_like(tensor, device=device) for tensor in tensors]
            self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        if _signature(tensors) != _signature(self._inputs):
            return self.function(*tensors)
        for fixed, tensor in zip(self._inputs, tensors, strict=True):
            fixed.copy_(tensor.detach())
        self._calls += 1
        with torch.cuda.device(device):
            if self._calls <= _CALLS_BEFORE_CAPTURE:
                return self._rehearse()
            if self._calls == _CALLS_BEFORE_CAPTURE + 1:
                self._capture()
            self._graph.replay()
            return self._output.clone()

    def _rehearse(self) -> Tensor:
        """Run on the stream of the capture, which must not be the default one."""
        torch.clear_autocast_cache()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            output = self.function(*self._inputs).detach().clone()
        torch.cuda.current_stream().wait_stream(self._stream)
        return output

    def _capture(self) -> None:
        torch.clear_autocast_cache()  # A weight that was cast before the recording would never be cast again.
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._output = self.function(*self._inputs).detach()


def _signature(tensors: list[Tensor]) -> list[Any]:
    return [(tensor.shape, tensor.dtype) for tensor in tensors]
