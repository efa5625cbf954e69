"""Trained networks as ONNX."""

import warnings
from typing import Any

import torch


def as_onnx(network: Any, side: int) -> bytes:
    """From `images` to `output`, for any number of images."""
    warnings.filterwarnings("ignore", "The tensor attributes")  # YOLO caches its anchors
    program = torch.onnx.export(
        network.to(memory_format=torch.contiguous_format).eval(),
        (torch.rand(2, 3, side, side),),
        input_names=["images"],
        output_names=["output"],
        dynamic_shapes=({0: "N"},),
        verbose=False,
    )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # they quote this machine's paths
    return program.model_proto.SerializeToString()
