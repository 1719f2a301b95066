"""The head's mesh: MakeHuman's skin, subdivided for detail, with our own eyeballs, teeth and scalp grid."""

from functools import cached_property

import numpy as np
from scipy import sparse

from faceproof.synth.hair import SCALP_CENTRE, SCALP_GRID, scalp_directions, smoothstep
from tools.head_model.meshing import Surface, incidence, openness, visible_from

ORIGIN = np.array([0, -10, -60])  # the finished model's pivot, in mm from the point between the eyes
IRIS_RADIUS = 5.8
EYE_RINGS = np.array([0, 1.6, 2.1, 3.2, 4.4, 5.3, IRIS_RADIUS, 6.4, 8.5, 11, 13.3, 14.2])  # mm from the eye's axis
EYE_SECTORS = 20
_TOOTH_WIDTHS = {"upper": (8.6, 6.8, 7.6, 7, 7, 10, 10), "lower": (5.4, 5.8, 6.8, 7, 7, 11, 11)}
_ACROSS_TOOTH = (0, 0.14, 0.86)


def above_collar(points):
    """Return each point's height above the shirt's collar, in mm."""
    return points[:, 1] + 149 + 0.42 * (points[:, 2] + 95) + 0.0022 * np.maximum(points[:, 2] + 95, 0) ** 2


def ear_share(points):
    """Return how far each point belongs to an ear, from 0 to 1."""
    x, y, z = np.abs(points[:, 0]), points[:, 1], points[:, 2]
    return smoothstep(np.hypot((y + 19) / 31, (z + 73 - 0.15 * -(y + 19)) / 21), 1.15, 0.9) * (x > 55)


class Anatomy:
    def __init__(self, makehuman):
        self._source, coarse = makehuman, makehuman.template
        self.parts = {"skin": self._skin(), "tongue": self._tongue()}
        self.painted = {}  # colours of the parts that no photo shows
        for side in "rl":
            self.parts[f"{side}-eye"] = self._eye(makehuman.vertices_of(f"helper-{side}-eye"))
        for jaw in _TOOTH_WIDTHS:
            self.parts[jaw], self.painted[jaw] = self._teeth(jaw)
        self.parts["scalp"] = self._scalp()
        starts = np.cumsum([0, *(part.weights.shape[0] for part in self.parts.values())])
        self.rows = {name: np.arange(starts[index], starts[index + 1]) for index, name in enumerate(self.parts)}
        self.triangles = np.vstack([part.triangles + self.rows[name][0] for name, part in self.parts.items()])
        weights = sparse.vstack([part.weights for part in self.parts.values()]).tocsr()
        weights.data[np.abs(weights.data) < 1e-9] = 0
        weights.eliminate_zeros()
        self.used = np.unique(weights.indices)  # the indices of MakeHuman's vertices that the head needs
        self.refine, self.coarse = weights[:, self.used], coarse[self.used]
        self.points, self.skin = self.refine @ self.coarse, self.parts["skin"]

    @cached_property
    def openness(self):
        return openness(self.points, self.triangles)

    @cached_property
    def visible_from_front(self):
        """A boolean for each vertex of the skin."""
        return visible_from(self.points, self.triangles, np.array([0, 0, 1.0]), per_mm=5)[self.rows["skin"]]

    def vertex_at(self, x, y):
        """Return the skin's vertex at this place in the front view, preferring one that lies further forward."""
        points = self.points[self.rows["skin"]]
        cost = np.hypot(points[:, 0] - x, points[:, 1] - y) - 0.08 * points[:, 2]
        return int(np.argmin(np.where(self.visible_from_front, cost, np.inf)))

    def _skin(self):
        coarse, quads = self._source.template, np.array(self._source.quads["body"])
        skin = Surface.subdivided(quads[coarse[quads, 1].min(axis=1) > -310], coarse)
        # The backs of the eye sockets never show.
        in_socket = np.linalg.norm(np.abs(skin.points) - (30, 0, 0), axis=1) < 19
        skin = skin.subset(~(in_socket & (skin.points[:, 2] < 3))[skin.triangles].all(axis=1))
        for _ in range(4):
            points, hidden = skin.points, openness(skin.points, skin.triangles) < 0.02
            deep = hidden & (points[:, 1] < -25) & (points[:, 2] < 18 - points[:, 0] ** 2 / 60)
            in_face = (points[:, 2] > -25) & (points[:, 1] > -115)
            limits = np.select([deep, ear_share(points) > 0.3, in_face], [9, 1.5, 0], _edge_limit(points) / 2)
            skin = skin.collapse_shorter(limits)
        skin = skin.split_longer(_edge_limit).split_at(above_collar)
        return skin.split_at(lambda points: above_collar(points) + 1).in_drawing_order()

    def _tongue(self):
        quads, coarse = np.array(self._source.quads["helper-tongue"]), self._source.template
        triangles = np.vstack([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])
        return Surface(sparse.eye_array(len(coarse), format="csr"), triangles, coarse).subset()

    def _eye(self, helper):
        """Build an eyeball from rings around the pupil, so that few vertices give a round iris."""
        ball = self._source.template[helper]
        angles = np.linspace(0, 2 * np.pi, EYE_SECTORS + 1)
        depths = np.sqrt(1 - (EYE_RINGS / EYE_RINGS[-1]) ** 2) * np.ptp(ball[:, 2]) / 2
        # The cornea is more curved than the ball, which keeps a lamp's reflection below the lid.
        cornea = depths[0] + 0.2 - 7.8 + np.sqrt(7.8**2 - np.minimum(EYE_RINGS, IRIS_RADIUS) ** 2)
        cornea[EYE_RINGS > IRIS_RADIUS] -= 0.4
        depths = np.where(EYE_RINGS < 7, cornea, depths - 0.4)
        depths[-1] = -4
        x, y = EYE_RINGS[:, None] * np.cos(angles), EYE_RINGS[:, None] * np.sin(angles)
        grid = np.stack(np.broadcast_arrays(x, y, depths[:, None]), axis=2)
        eye = Surface.attached(grid + ball.mean(axis=0), helper[::5], self._source.template)
        # Join the seam and the centre, where normals would break.
        merged_index = np.arange(grid[..., 0].size).reshape(grid.shape[:2])
        merged_index[:, -1], merged_index[0] = merged_index[:, 0], 0
        triangles = merged_index.ravel()[eye.triangles]
        return Surface(eye.weights, triangles, eye.coarse).subset([len(set(corners)) == 3 for corners in triangles])

    def _teeth(self, jaw):
        """Build an arch of single teeth under a scalloped gum, and its colours. MakeHuman has a plain block."""
        helper, upper = self._source.vertices_of(f"helper-{jaw}-teeth"), jaw == "upper"
        block, widths = self._source.template[helper], np.array(_TOOTH_WIDTHS[jaw])
        along = (np.cumsum(widths)[:, None] - widths[:, None] * (1 - np.array(_ACROSS_TOOTH))).ravel()
        gap = np.tile([1.0, 0, 0], len(widths))
        along, gap = np.r_[-along[:0:-1], along], np.r_[gap[:0:-1], gap]
        turn = np.linspace(0, 1.5, 200)
        arch_x, arch_back = 28.5 * np.sin(turn), 44 * (1 - np.cos(turn))
        length = np.r_[0, np.cumsum(np.hypot(np.diff(arch_x), np.diff(arch_back)))]
        x, back = np.sign(along) * np.interp(abs(along), length, arch_x), np.interp(abs(along), length, arch_back)
        tip = (-71 if upper else -69) + 0.2 * back
        crown = (9.8 if upper else 8) - 0.08 * back - 2.5 * gap
        heights = np.array([0.7 * gap, 1.3 + 0 * gap, crown - 0.8, crown, 19 + 0 * gap])
        front = block[:, 2].max() - 2.5 - back - 0.5 * gap - np.array([1, 0.3, 0, 0, 1])[:, None]
        grid = np.stack(np.broadcast_arrays(x, tip + (heights if upper else -heights), front), axis=2)
        enamel, gum = np.array([0.98, 0.95, 0.87]), np.array([0.62, 0.33, 0.33])
        colours = np.array([0.9 * enamel, enamel, 0.95 * enamel, gum, 0.6 * gum])[:, None] * np.ones((len(x), 1))
        colours[:3] *= (1 - 0.22 * gap)[:, None]
        colours *= (np.exp(-back / 30) * (1 if upper else 0.8))[:, None]
        rows = slice(None, None, -1 if upper else 1)
        return Surface.attached(grid[rows], helper[::5], self._source.template), colours[rows].reshape(-1, 3)

    def _scalp(self):
        """Place a vertex where each ray from inside the skull leaves it. No triangle uses these vertices."""
        skin = self.parts["skin"]
        points = skin.points
        outer = skin.triangles[(openness(points, skin.triangles) > 0.3)[skin.triangles].all(axis=1)]
        offsets = points[np.unique(outer)] - (ORIGIN + SCALP_CENTRE)
        distances = np.linalg.norm(offsets, axis=1)
        rows = []
        for direction in scalp_directions().reshape(-1, 3):
            # Of the vertices close to the ray, take the innermost, which do not belong to an ear.
            near = np.argsort(-offsets @ direction / distances, kind="stable")[:40]
            near = near[distances[near] < distances[near].min() + 7][:8]
            plane = np.linalg.svd(direction[None])[2][1:]
            mixture = np.linalg.pinv(np.c_[offsets[near] @ plane.T, np.ones(len(near))], 0.02)[2]
            selection = incidence(np.unique(outer)[near, None], len(points))
            rows.append(sparse.csr_array(mixture[None] / mixture.sum()) @ selection)
        assert len(rows) == np.prod(SCALP_GRID)
        return Surface(sparse.vstack(rows) @ skin.weights, np.zeros((0, 3), int), skin.coarse)


def _edge_limit(points):
    """Return the longest edge, in mm, that is allowed at each point."""
    x, y, z = np.abs(points[:, 0]), points[:, 1], points[:, 2]
    in_mouth = (np.hypot(x / 45, (y + 68) / 38) < 1) & (z < 18 - x**2 / 60) & (z > -75)
    brows = (y > 4) & (y < 32) & (x < 60) & (z > 0)
    face = (y > -112) & (y < 45) & (z > -12)
    head = (y > -125) & (y < 90) & (z > -115)
    return np.select([in_mouth, brows, face, head, y > -190], [40, 2.6, 3.9, 6.5, 14], 40)
