"""A fine mesh whose vertices are fixed mixtures of a coarse one's, so that shapes can be stored coarse."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from faceproof.synth import raster
from faceproof.synth.light import towards
from faceproof.synth.renderer import ZBuffer


def incidence(rows, count):
    """Return a sparse matrix of `count` columns with a 1 for each index in each row."""
    starts = np.arange(0, rows.size + 1, rows.shape[1])
    return sparse.csr_array((np.ones(rows.size), rows.ravel(), starts), (len(rows), count))


def edges_of(polygons):
    """Return the distinct edges, and the edge's index for each side of each polygon."""
    sides = np.sort(np.stack([polygons, np.roll(polygons, -1, axis=1)], axis=2).reshape(-1, 2), axis=1)
    edges, index = np.unique(sides, axis=0, return_inverse=True)
    return edges, index.reshape(polygons.shape)


def normals_of(points, triangles):
    return raster.vertex_normals(points.astype(np.float32), triangles.astype(np.uint32), np.eye(3, dtype=np.float32))


def laplacian(points, triangles):
    """Return a matrix L for which x' L x is about the integral of x's squared gradient, and the vertices' areas."""
    edges, index = edges_of(triangles)
    corners = points[triangles]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2
    lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    weights = np.bincount(index.ravel(), np.repeat(areas, 3)) * 2 / 3 / np.maximum(lengths, 0.05) ** 2
    difference = incidence(edges[:, :1], len(points)) - incidence(edges[:, 1:], len(points))
    vertex_areas = np.bincount(triangles.ravel(), np.repeat(areas, 3), len(points)) / 3 + 1e-6
    return (difference.T @ sparse.diags_array(weights) @ difference).tocsc(), vertex_areas


def visible_from(points, triangles, direction, *, per_mm=2.0, within=1.5):
    """Tell for each point whether a distant viewer in that direction sees it."""
    across = np.cross([0.01, 1, 0], direction)
    across /= np.linalg.norm(across)
    screen = points @ np.array([across, np.cross(across, direction), direction]).T
    screen = ((screen - screen.min(axis=0) + 1) * (per_mm, per_mm, 1)).astype(np.float32)
    width, height = screen[:, :2].max(axis=0).astype(int) + 2
    zbuffer = ZBuffer(screen, triangles.astype(np.uint32), width, height)
    columns, rows = np.rint(screen[:, :2]).astype(int).T
    return zbuffer.centres[rows, columns] < zbuffer.key_of(screen[:, 2] + within)


def openness(points, triangles):
    """Return the share of the sky that each vertex sees: 1 on a plane, and 0 inside the mouth."""
    index = np.arange(120)
    directions = [towards(137.5 * i, np.degrees(np.arcsin((2 * i + 1) / len(index) - 1))) for i in index]
    cosines = (np.array(directions) @ normals_of(points, triangles).T).clip(0)
    visible = np.array([visible_from(points, triangles, direction, within=1.0) for direction in directions])
    return (cosines * visible).sum(axis=0) / np.maximum(cosines.sum(axis=0), 1e-9)


@dataclass(frozen=True)
class Surface:
    weights: sparse.csr_array  # (fine vertices, coarse vertices)
    triangles: np.ndarray
    coarse: np.ndarray

    @property
    def points(self):
        return self.weights @ self.coarse

    @classmethod
    def subdivided(cls, quads, coarse):
        """Apply one step of Catmull-Clark subdivision. An open border stays where it is."""
        count, (edges, index) = len(coarse), edges_of(quads)
        in_face, on_edge, sides = incidence(quads, count), incidence(edges, count), incidence(index, len(edges))
        faces, middles, inner = in_face / 4, on_edge / 2, sides.sum(axis=0) == 2
        scaled = sparse.diags_array
        edge_points = scaled(1 - inner / 2) @ middles + scaled(inner / 4) @ (sides.T @ faces)
        valence, free = np.maximum(on_edge.sum(axis=0), 1), on_edge.T @ ~inner == 0
        moved = scaled(free / valence**2) @ (in_face.T @ faces + 2 * on_edge.T @ middles)
        corners = moved + scaled(np.where(free, (valence - 3) / valence, 1))
        centres = np.broadcast_to(count + len(edges) + np.arange(len(quads))[:, None], quads.shape)
        after, before = count + index, count + np.roll(index, 1, axis=1)
        triangles = np.concatenate([np.stack([quads, after, centres], 2), np.stack([quads, centres, before], 2)])
        return cls(sparse.vstack([corners, edge_points, faces]).tocsr(), triangles.reshape(-1, 3), coarse).subset()

    @classmethod
    def attached(cls, grid, anchors, coarse):
        """Make a surface from a grid (rows, columns, 3) that follows the affine motion of some coarse vertices."""
        points, index = grid.reshape(-1, 3), np.arange(grid[..., 0].size).reshape(grid.shape[:2])
        mixture = np.c_[points, np.ones(len(points))] @ np.linalg.pinv(np.c_[coarse[anchors], np.ones(len(anchors))])
        quads = np.stack([index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]], axis=2).reshape(-1, 4)
        weights = sparse.csr_array(mixture) @ incidence(anchors[:, None], len(coarse))
        return cls(weights, np.vstack([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]]), coarse)

    def subset(self, kept=slice(None)):
        """Keep only these triangles, and the vertices that they use."""
        used, triangles = np.unique(self.triangles[kept], return_inverse=True)
        return Surface(self.weights[used], triangles.reshape(-1, 3), self.coarse)

    def split_longer(self, limit):
        """Halve edges until none is longer than `limit(its middle)`."""
        edges, _ = edges_of(self.triangles)
        start, end = self.points[edges.T]
        too_long = np.linalg.norm(end - start, axis=1) > limit((start + end) / 2)
        return self._split(np.where(too_long, 0.5, np.nan)).split_longer(limit) if too_long.any() else self

    def split_at(self, level):
        """Put vertices where the function `level` of a position is zero, so that colour can change sharply there."""
        start, end = level(self.points)[edges_of(self.triangles)[0].T]
        return self._split(np.where(start * end < 0, start / (start - end + 1e-12), np.nan))

    def _split(self, shares):
        (edges, index), points, marked = edges_of(self.triangles), self.points, ~np.isnan(shares)
        new = np.where(marked, len(points) + np.cumsum(marked) - 1, -1)
        start, end, share = self.weights[edges[marked, 0]], self.weights[edges[marked, 1]], shares[marked, None]
        lengths, triangles = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1), []

        def halve(corners, middles, sizes):
            if max(middles) < 0:
                return triangles.append(corners)
            first = max(range(3), key=lambda side: (middles[side] >= 0, sizes[side]))
            (a, b, c), (ab, bc, ca) = corners[first:] + corners[:first], middles[first:] + middles[:first]
            halve([a, ab, c], [-1, -1, ca], [0, 0, 1])
            halve([ab, b, c], [-1, bc, -1], [0, 1, 0])

        for triangle in zip(self.triangles.tolist(), new[index].tolist(), lengths[index].tolist(), strict=True):
            halve(*triangle)
        weights = sparse.vstack([self.weights, start * (1 - share) + end * share]).tocsr()
        return Surface(weights, np.array(triangles), self.coarse)

    def collapse_shorter(self, limits):
        """Merge vertices along edges shorter than both ends' limits, where the surface stays smooth and whole."""
        points, triangles, triangles_at = self.points, self.triangles.copy(), defaultdict(set)
        edges, index = edges_of(triangles)
        border = set(edges[np.bincount(index.ravel()) == 1].ravel())
        lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
        for i, corners in enumerate(triangles):
            for corner in corners:
                triangles_at[corner].add(i)

        def unit_normals(corners):
            a, b, c = points[corners.T]
            normals = np.cross(b - a, c - a)
            return normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9)

        alive, touched = np.ones(len(triangles), bool), set()
        short = [i for i in np.argsort(lengths, kind="stable") if lengths[i] < limits[edges[i]].min()]
        for removed, kept in edges[short]:
            if removed in border or touched & {removed, kept}:
                continue
            at_removed, at_kept = triangles_at[removed], triangles_at[kept]
            shared, moved = at_removed & at_kept, sorted(at_removed - at_kept)
            neighbours = set(triangles[list(at_removed)].ravel()) & set(triangles[list(at_kept)].ravel())
            after = np.where(triangles[moved] == removed, kept, triangles[moved])
            if len(neighbours) != 4 or np.sum(unit_normals(after) * unit_normals(triangles[moved]), 1).min() < 0.9:
                continue
            for i in shared:
                alive[i] = False
                for corner in triangles[i]:
                    triangles_at[corner].discard(i)
            triangles[moved] = after
            triangles_at[kept] |= set(moved)
            touched |= {removed, kept}
        return Surface(self.weights, triangles, self.coarse).subset(alive)

    def in_drawing_order(self):
        """Reorder the mesh for speed, so that neighbours and triangles that face one way lie together in memory."""
        points = self.points[self.triangles].mean(axis=1)
        sector = np.floor(np.arctan2(points[:, 0], points[:, 2] + 70) / 0.2)
        triangles = self.triangles[np.lexsort([points[:, 1], sector])]
        order = np.argsort(np.unique(triangles, return_index=True)[1])
        return Surface(self.weights[order], np.argsort(order)[triangles], self.coarse)
