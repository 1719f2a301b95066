"""A frozen recogniser whose features judge the pictures that another network draws (Hörmann, section 4.4.4)."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.errors import ModelError
from faceproof.geometry.alignment import alignment_matrix
from faceproof.training.differentiable import load_differentiable


class IdentityNetwork(nn.Module):
    """Wraps any model that `harden` can load. It must have feature maps down to the depth `deepest`.

    Depth 1 is the output of the last residual block at the first resolution, depth 2 that at the second, and so on.
    In a network without residual blocks, the convolutions count instead.
    """

    def __init__(self, model: str, spec: str | None, deepest: int = 0) -> None:
        super().__init__()
        _, self.network = load_differentiable(model, spec)
        self.spec = self.network.spec
        tensors = self.network.tensors(torch.zeros(2, *self.spec.shape, 3))
        maps = {name for name, tensor in tensors.items() if tensor.ndim == 4 and min(tensor.shape[1:]) > 1}
        sums = [name for name in self.network.graph.outputs_of("Add") if name in maps]
        convolutions = [name for name in self.network.graph.outputs_of("Conv") if name in maps]
        last_by_resolution = {tensors[name].shape[2]: name for name in sums or convolutions}
        self._map_names = list(last_by_resolution.values())
        if deepest > (depths := len(self._map_names)):
            raise ModelError(f'`loss.depths` names {deepest}, but "{self.spec.name}" has only {depths} depths.')

    def forward(self, pictures: Tensor, landmarks: np.ndarray, depths: tuple[int, ...]) -> tuple[list[Tensor], Tensor]:
        """Return the feature maps at `depths`, and unit embeddings (B, D), of pictures (B, 3, S, S) from -1 to 1.

        The pictures are first warped onto the recogniser's template, by their landmarks (B, 5, 2).
        """
        matrices = [cv2.invertAffineTransform(alignment_matrix(points, self.spec.alignment)) for points in landmarks]
        steps = torch.arange(float(self.spec.alignment.size), device=pictures.device)
        x, y = torch.meshgrid(steps, steps, indexing="xy")
        positions = torch.stack([x, y, torch.ones_like(x)], -1)
        with torch.autocast(pictures.device.type, enabled=False):
            grid = torch.einsum("yxk,bck->byxc", positions, torch.from_numpy(np.array(matrices)).to(positions))
            grid = grid * 2 / (pictures.shape[-1] - 1) - 1
            crops = functional.grid_sample(pictures.float(), grid, padding_mode="border", align_corners=True)
        tensors = self.network.tensors((crops.permute(0, 2, 3, 1) + 1) * 127.5)
        embeddings = functional.normalize(tensors[self.network.graph.output].flatten(1).float())
        return [tensors[self._map_names[depth - 1]] for depth in depths], embeddings

    def embed(self, pictures: Tensor, landmarks: np.ndarray) -> Tensor:
        return self(pictures, landmarks, ())[1]
