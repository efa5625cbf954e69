"""Networks from segmentation-models-pytorch."""

import segmentation_models_pytorch as smp
from torch import nn

from trainables.errors import UserError, choices
from trainables.pretrained import loading
from trainables.tasks.segmentation.folding import folded


def smp_network(architecture: str, encoder: str, pretrained: bool) -> nn.Module:
    architectures, encoders = smp.MODEL_ARCHITECTURES_MAPPING, smp.encoders.get_encoder_names()
    if architecture not in architectures:
        raise UserError(f"smp has no architecture '{architecture}'. {choices(architecture, architectures)}")
    if encoder not in encoders and not encoder.startswith("tu-"):
        raise UserError(f"smp has no encoder '{encoder}'. {choices(encoder, encoders)}")
    weights = True if encoder.startswith("tu-") else "imagenet"  # a timm name says itself which weights
    with loading(f"{architecture} on the encoder '{encoder}'", otherwise="set `pretrained: false`"):
        return folded(smp.create_model(architecture, encoder, encoder_weights=weights if pretrained else None))
