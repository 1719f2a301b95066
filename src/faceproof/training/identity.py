"""A frozen recogniser that looks at what a network draws (Hörmann, section 4.4.4)."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.errors import ModelError
from faceproof.geometry.alignment import alignment_matrix
from faceproof.hardening.recipe import HardeningRecipe
from faceproof.hardening.task import load_pair


class Identity(nn.Module):
    """Any model that `harden` can load. Depth 1 is the last sum of its first size of residual blocks, and so on."""

    def __init__(self, name: str, spec: str | None, deepest: int = 0) -> None:
        super().__init__()
        model, self.network = load_pair(HardeningRecipe(model=name, spec=spec, frozen_layers=0))
        self.spec = model.spec
        tensors = self.network.tensors(torch.zeros(2, self.spec.size, self.spec.size, 3))
        for operator in ("Add", "Conv"):
            maps = [key for key in self.network.graph.outputs_of(operator) if key in tensors and tensors[key].ndim == 4]
            if maps := [key for key in maps if min(tensors[key].shape[1:]) > 1]:
                break
        self._ends = list({tensors[key].shape[2]: key for key in maps}.values())
        if deepest > len(self._ends):
            raise ModelError(f'`loss.depths` names {deepest}, and "{self.spec.name}" has {len(self._ends)} of them.')

    def forward(self, pictures: Tensor, landmarks: np.ndarray, depths: tuple[int, ...]) -> tuple[list[Tensor], Tensor]:
        """Feature maps and unit embeddings of pictures (B, 3, S, S) from -1 to 1."""
        size, along = pictures.shape[-1], torch.arange(float(self.spec.size), device=pictures.device)
        back = np.array([cv2.invertAffineTransform(alignment_matrix(one, self.spec.alignment)) for one in landmarks])
        places = torch.stack([*torch.meshgrid(along, along, indexing="xy"), torch.ones_like(along.outer(along))], -1)
        with torch.autocast(pictures.device.type, enabled=False):
            grid = torch.einsum("yxk,bck->byxc", places, torch.from_numpy(back).to(places)) * 2 / (size - 1) - 1
            crops = functional.grid_sample(pictures.float(), grid, padding_mode="border", align_corners=True)
        tensors = self.network.tensors((crops.permute(0, 2, 3, 1) + 1) * 127.5)
        embeddings = functional.normalize(tensors[self.network.graph.output].flatten(1).float())
        return [tensors[self._ends[depth - 1]] for depth in depths], embeddings


def scaled(crops: Tensor) -> Tensor:
    """RGB uint8 (..., S, S, 3) as networks take it: (..., 3, S, S) from -1 to 1."""
    return crops.movedim(-1, -3).float() / 127.5 - 1
