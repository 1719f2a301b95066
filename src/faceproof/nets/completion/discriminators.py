"""The seven discriminators (Hörmann, section 4.4.3), and the adversarial loss of eq. 4.14 and 4.15."""

import torch
from torch import Tensor, nn

from faceproof.nets.completion.blocks import LEAKY, convolution, quiet, stack

_TINY = 1e-6


class Discriminators(nn.Module):
    """For the face as a whole and by patches; for nose, mouth and each eye; and for both eyes together."""

    def __init__(self, size: int, width: int = 64) -> None:
        super().__init__()
        self._part = size // 4
        self.judges = nn.ModuleList(
            nn.Sequential(
                stack([6, own], LEAKY, stride=2),
                stack([own, 2 * own, 4 * own], LEAKY, stride=2),
                quiet(convolution(4 * own, 1)),
            )
            for own in 2 * [width] + 5 * [width // 2]
        )
        self.judges[0].extend([LEAKY(), nn.Flatten(), nn.Linear(((size + 3) // 4) ** 2, 1)])

    def forward(self, faces: Tensor, occluded: Tensor, landmarks: Tensor) -> Tensor:
        """(B, 7): the chance that each face is real, given its occluded form and its landmarks (B, 5, 2)."""
        both = torch.cat([faces, occluded], dim=1)
        centres = (landmarks[:, 2], landmarks[:, 3:].mean(dim=1), landmarks[:, 0], landmarks[:, 1])
        nose, mouth, left, right = (self._around(both, centre) for centre in centres)
        views = (both, both, nose, mouth, left, right, torch.cat([left[:, :3], right[:, :3].flip(-1)], dim=1))
        chances = [judge(view).float().sigmoid().flatten(1) for judge, view in zip(self.judges, views, strict=True)]
        return torch.stack([one.mean(dim=1) for one in chances], dim=1)

    def _around(self, pictures: Tensor, centres: Tensor) -> Tensor:
        side, corners = self._part, (centres - self._part / 2).round().clamp(0, pictures.shape[-1] - self._part)
        places = zip(pictures, corners.int().tolist(), strict=True)
        return torch.stack([picture[:, y : y + side, x : x + side] for picture, (x, y) in places])


def adversarial_loss(chances: Tensor, *, real: bool) -> Tensor:
    return -((chances if real else 1 - chances) + _TINY).log().mean()
