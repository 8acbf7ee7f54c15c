"""Turning a module into a graph of plain operations: the object that every proof is about."""

from collections.abc import Sequence

from torch import Tensor, nn

from hkr.graph import agreement
from hkr.graph.capture import capture, has_frozen_copy, unwrapped
from hkr.graph.folding import fold
from hkr.graph.fusing import fuse
from hkr.graph.graph import Graph
from hkr.graph.running import example_weight, undisturbed
from hkr.ops import NotCertifiable


def freeze(
    network: nn.Module, input_shape: Sequence[int] | None = None, *, samples: Tensor | None = None
) -> Graph:
    """A copy of `network` as a graph of plain operations with the current weights, sharing nothing with it.

    Args:
        network: Any module from one batch to one batch, whose operations have a Lipschitz bound.
        input_shape: Of one sample. Known layers in nested `Sequential`s need none.
        samples: A batch (N, ...) on which to compare the copy with `network`, as well as on random inputs.

    Returns:
        A module in eval mode on the network's device, which computes in the dtype of its input.

    Raises:
        ValueError: It names the operation that has no bound and its line, or says that the two differ.

    Example:
        >>> frozen = hkr.freeze(torchvision.models.resnet18().eval(), input_shape=(3, 32, 32))
    """
    graph, device = freeze_on_cpu(network, input_shape, samples), example_weight(network).device
    return (graph.float() if device.type == "mps" else graph).to(device)


def freeze_on_cpu(
    network: nn.Module, input_shape: Sequence[int] | None = None, samples: Tensor | None = None
) -> Graph:
    if not isinstance(network, nn.Module):
        raise TypeError(f"a network must be a torch.nn.Module, not a {type(network).__name__}")
    if input_shape is None and samples is not None:
        input_shape = samples.shape[1:]
    network, shape = unwrapped(network), None if input_shape is None else tuple(map(int, input_shape))
    with undisturbed(network):
        draft = capture(network, shape)
        fold(draft)
        fuse(draft)
        graph = draft.finish().eval().requires_grad_(False)
        for node in graph.nodes:
            if not all(tensor.isfinite().all() for tensor in node.operation.state_dict().values()):
                raise NotCertifiable(f"{node.name} has weights that are NaN or infinite")
        if type(network) is Graph:
            return graph
        if shape is not None:
            agreement.check_on_probes(network, graph, shape)
        elif not agreement.check_on_guessed_shape(network, graph):
            _refuse_unchecked_copies(network)
        if samples is not None:
            agreement.check_on_samples(network, graph, samples)
    return graph


def _refuse_unchecked_copies(network: nn.Module) -> None:
    for layer in network.modules():
        if has_frozen_copy(layer) and not type(layer).__module__.startswith("hkr."):
            raise NotCertifiable(
                f"To compare {type(layer).__name__} with its frozen_copy() takes the shape of a sample: "
                "call hkr.freeze(network, input_shape)"
            )
