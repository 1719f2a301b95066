"""Export a PyTorch module to ONNX, alone or in front of an existing graph."""

import logging
import warnings

import onnx
import torch
from onnx import compose, version_converter
from torch import Tensor, nn

from faceproof.errors import TrainingError
from faceproof.runtime.convert.graph import HEAD, put_in_front

_OPSET = 18


def to_onnx(network: nn.Module, example: Tensor, input_name: str, output_name: str) -> onnx.ModelProto:
    """Export for batches of any size. The exporter's notes are left out, as they name this machine's files."""
    logger = logging.getLogger("torch.onnx")  # It reports each operator of torchvision that it passes over.
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                network,
                (example,),
                dynamo=True,
                dynamic_shapes=({0: "batch"},),
                input_names=[input_name],
                output_names=[output_name],
                opset_version=_OPSET,
                verbose=False,
            )
        assert program is not None
        model = program.model_proto
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise TrainingError(f"The network cannot be exported to ONNX: {cause}") from error
    finally:
        logger.setLevel(level)
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    return model


def prepend(network: nn.Module, example: Tensor, model: onnx.ModelProto, input_name: str) -> onnx.ModelProto:
    """Change `model` so that its input passes through `network` first, and return it. Its opset stays as it is."""
    opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    head = _at_opset(to_onnx(network, example, "input", "output"), opset).graph
    return put_in_front(compose.add_prefix_graph(head, f"{HEAD}{len(model.graph.node)}/"), model, input_name)


def _at_opset(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """The exporter cannot write an opset below 14, which most recognisers have, because it sets `allowzero`."""
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "allowzero":  # It makes a difference only to empty tensors.
                attribute.i = 0
    try:
        return version_converter.convert_version(model, opset)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise TrainingError(
            f"The new layers cannot be written in the model's ONNX opset, {opset}. Export it with opset {_OPSET}."
        ) from error
