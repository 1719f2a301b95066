"""The networks' settings. They are sections of recipes too, so nothing here needs PyTorch.

The defaults are those of Hörmann's thesis.
"""

from typing import Annotated, Literal

from pydantic import Field, StrictInt

from faceproof.storage.settings import Section

Recalibration = Literal["sigmoid", "softmax", "none"]
Pooling = Literal["max", "mean", "relevance"]
GeneratorWidth = Annotated[StrictInt, Field(ge=4, le=256, multiple_of=4)]
PifanWidth = Annotated[StrictInt, Field(ge=2, le=1024)]


class ResNetConfig(Section):
    depth: Literal[18, 34, 41, 50, 101] = 50
    width: float = Field(default=1, gt=0, le=4)  # It scales all channels.
    pooled: bool = True
    features: StrictInt = Field(default=512, ge=2, le=4096)
    dropout: float = Field(default=0.4, ge=0, lt=1)
    norm_decay: float = Field(default=0.995, ge=0, lt=1)


class AttentionConfig(Section):
    """With `maps`, the network is a PFRN. The other keys are the switches of table 5.2 in Hörmann's thesis."""

    maps: StrictInt = Field(default=0, ge=0, le=64)
    recalibration: Recalibration = "sigmoid"
    aggregate: bool = True


class GeneratorConfig(Section):
    width: GeneratorWidth = 64
    mask_width: GeneratorWidth = 64
    fine_width: GeneratorWidth = 64
    depth: StrictInt = Field(default=3, ge=1, le=8)  # A decoder has this many convolutions at each resolution.
    fold: StrictInt = Field(default=1, ge=1, le=4)  # Squares of this many pixels a side become channels, for speed.
    self_attention: bool = True
    cross_attention: bool = True
    residual: bool = False  # The fine network learns a change to the coarse picture.
    mirror: bool = False  # The fine network also sees the mask, and the mirror images of both.
    aids: bool = False  # The networks use the priors of completion/priors.py.


class PifanConfig(Section):
    """`widths` holds the channels at each resolution, from the highest."""

    widths: tuple[PifanWidth, ...] = Field(default=(32, 64, 128, 256, 512), min_length=2, max_length=6)
    fold: StrictInt = Field(default=1, ge=1, le=8)  # Squares of this many pixels a side become channels, for speed.
    pooling: Pooling = "max"
    dropped_skips: StrictInt = Field(default=0, ge=0, le=5)  # This many of the highest resolutions have no skip.
    blend: bool = False  # The network predicts only a residual to the frames' weighted mean.
    head_width: PifanWidth = 32
    head_depth: StrictInt = Field(default=0, ge=0, le=12)
    ordered: bool = False  # As in DAN, the frames are stacked as the channels of one branch.
