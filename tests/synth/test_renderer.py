"""The renderer, on shapes whose pictures can be worked out by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import sph_harm_y

from faceproof.synth.camera import Camera, Pose
from faceproof.synth.light import Light, ambient, distant_lamp, gradient, towards
from faceproof.synth.renderer import Mesh, Rendering

CAMERA = Camera((101, 101), focal_length=50, sensor=(5.05, 5.05))  # 1,000 px focal: a pixel is 1 mm at 1 m
BLACK = np.zeros((101, 101, 3), np.uint8)
WHITE = Light(ambient(1))
YS, XS = np.mgrid[50:-51:-1, -50:51]


def mesh(vertices, triangles, albedo=1.0):
    vertices = np.array(vertices, np.float32).reshape(-1, 3)
    colours = np.broadcast_to(albedo, vertices.shape).astype(np.float32)
    return Mesh(vertices, np.array(triangles, np.uint32), colours, np.zeros((len(vertices), 2), np.float32))


def square(half, z=0, x=0, albedo=1.0):
    corners = [(x - half, -half, z), (x + half, -half, z), (x + half, half, z), (x - half, half, z)]
    return mesh(corners, [(0, 1, 2), (0, 2, 3)], albedo)


def sphere(radius=40, steps=120):
    down, around = np.meshgrid(np.linspace(0, np.pi, steps), np.linspace(0, 2 * np.pi, steps, endpoint=False))
    points = np.stack([np.sin(down) * np.sin(around), np.cos(down), np.sin(down) * np.cos(around)], axis=-1)
    index = np.arange(steps**2).reshape(steps, steps)
    a, b, c, d = index[:, :-1], index[:, 1:], np.roll(index, -1, 0)[:, 1:], np.roll(index, -1, 0)[:, :-1]
    return mesh(radius * points, np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3))


def ray_traced_sphere(radius=40):
    """Depth and normals, and the pixels well inside the outline."""
    rays = np.stack([XS / 1000, YS / 1000, -np.ones_like(XS)], axis=-1)
    squared = np.sum(rays**2, axis=-1)
    depth = (1000 - np.sqrt((1e6 - squared * (1e6 - radius**2)).clip(0))) / squared
    return depth, (rays * depth[..., None] + (0, 0, 1000)) / radius, np.hypot(XS, YS) < radius - 3


def test_a_spheres_depth_normals_and_mask_are_those_of_ray_tracing():
    rendering, (depth, normals, inner) = Rendering(sphere(), Pose(20, 30, 10), CAMERA, WHITE), ray_traced_sphere()
    assert np.abs(rendering.depth - depth)[inner].max() < 0.1
    assert np.abs(rendering.normals - normals)[inner].max() < 0.03
    assert rendering.mask[np.hypot(XS, YS) < 39.8].all()
    assert not (rendering.mask | (rendering.depth != 0))[np.hypot(XS, YS) > 40.1].any()


def test_interpolation_is_perspective_correct():
    wall, pose = square(300), Pose(yaw=75)
    rendering = Rendering(wall, pose, CAMERA, WHITE)
    along = 1000 * XS / (1000 * np.cos(np.radians(75)) - XS * np.sin(np.radians(75)))
    assert rendering.mask.all()
    assert np.abs(rendering.map_of(wall.vertices)[..., 0] - along).max() < 0.02


@pytest.mark.parametrize("order", [1, -1])
def test_the_nearer_surface_wins_in_any_order_and_back_faces_are_not_drawn(order):
    first, second = [square(30, z=0.1, albedo=(1, 0, 0)), square(45, albedo=(0, 0, 1))][::order]
    picture = Rendering(first.joined(second), Pose(), CAMERA, WHITE).over(BLACK)
    assert (picture[25:75, 25:75] == (255, 0, 0)).all()
    assert (picture[10, 10].tolist(), picture[0, 0].tolist()) == ([0, 0, 255], [0, 0, 0])
    assert not Rendering(first, Pose(yaw=180), CAMERA, WHITE).mask.any()


@given(st.floats(0, 90), st.floats(10, 30), st.sampled_from([101, 37, 16]))
def test_anti_aliased_coverage_adds_up_to_the_area(roll, half, size):
    camera = Camera((size, size), 50, (5.05, 5.05))
    picture = Rendering(square(half), Pose(roll=roll), camera, WHITE).over(BLACK[:size, :size])
    side = np.sqrt(picture[..., 0].sum() / 255) * 101 / size
    assert side == pytest.approx(2 * half, abs=0.6 * min(101 / size, 2))


def test_a_slanted_edge_has_grey_levels_in_between():
    picture = Rendering(square(30), Pose(roll=10), CAMERA, WHITE).over(BLACK)
    assert np.unique(picture).tolist() == [0, 64, 128, 191, 255]


@pytest.mark.parametrize("band", range(9))
def test_each_harmonic_gives_the_integral_over_the_sky(band):
    degree = int(np.sqrt(band))
    order = band - degree * (degree + 1)
    heights, turns = (grid.ravel() for grid in np.meshgrid(np.linspace(-0.99, 0.99, 100), np.arange(100) * np.pi / 50))
    sky = np.c_[np.sqrt(1 - heights**2) * np.cos(turns), np.sqrt(1 - heights**2) * np.sin(turns), heights]
    wave = sph_harm_y(degree, abs(order), np.arccos(heights), turns) * (-1) ** order * (np.sqrt(2) if order else 1)
    radiance = wave.imag if order < 0 else wave.real
    harmonics = ambient(0.5)
    harmonics[band] += (0.3, 0, -0.3)
    picture, (_, normals, inner) = (
        Rendering(sphere(), Pose(), CAMERA, Light(harmonics)).over(BLACK),
        ray_traced_sphere(),
    )
    irradiance = 4 * np.pi * np.mean((normals[inner][::7] @ sky.T).clip(0) * radiance, axis=1)
    assert np.abs(picture[inner][::7] / 255 - 0.5 - np.outer(irradiance, (0.3, 0, -0.3))).max() < 0.012


def test_a_lamp_follows_lamberts_law_and_its_harmonics_come_close():
    direction, (_, normals, inner) = towards(50, 20), ray_traced_sphere()
    cosine = (normals @ direction)[inner]
    for light, expected, error in (
        (Light(ambient(0), np.full(3, 0.9), direction), 0.9 * cosine.clip(0), 0.015),
        (Light(distant_lamp(0.9, direction)), 0.9 * cosine.clip(0), 0.1),
        (Light(gradient(0.5, 0.5, direction)), 0.5 + 0.5 * cosine, 0.01),
    ):
        assert (
            np.abs(Rendering(sphere(), Pose(), CAMERA, light).over(BLACK)[inner][:, 1] / 255 - expected).max() < error
        )


def test_a_cast_shadow_falls_where_geometry_puts_it():
    scene, light = square(50).joined(square(8, z=30)), Light(ambient(0.2), np.full(3, 0.8), towards(45, 0))
    plain, shadowed = (Rendering(scene, Pose(), CAMERA, light, shadows=on).over(BLACK)[..., 0] for on in (False, True))
    distance = np.maximum(np.abs(XS + 30), np.abs(YS))
    assert (shadowed[distance < 7] == 51).all()
    assert (shadowed == plain)[distance > 9.5].all()
    assert plain[50, 20] == round(255 * (0.2 + 0.8 * np.sqrt(0.5)))


def test_positions_follow_the_conventions_and_hidden_points_are_marked():
    nose = np.array([[0, 0, 40.0]])
    assert CAMERA.project(nose, Pose(yaw=90))[0] == pytest.approx((90, 50))
    assert CAMERA.project(nose, Pose(pitch=90))[0] == pytest.approx((50, 90))
    assert CAMERA.project(nose, Pose(yaw=90, roll=90))[0] == pytest.approx((50, 10))
    ball = sphere()
    rendering, towards_camera = Rendering(ball, Pose(), CAMERA, WHITE), ball.vertices[:, 2]
    assert rendering.visible(np.flatnonzero(towards_camera > 8)).all()
    assert not rendering.visible(np.flatnonzero(towards_camera < -12)).any()
    assert not Rendering(ball, Pose(translation=(200, 0, -1000)), CAMERA, WHITE).visible(np.arange(100)).any()


@given(st.floats(-1e5, 1e5), st.floats(-2000, -1), st.floats(0.01, 1e4), st.floats(-180, 180))
def test_a_mesh_anywhere_even_around_the_camera_gives_a_picture(x, z, scale, yaw):
    rendering = Rendering(sphere(steps=12), Pose(yaw, 0, 0, (x, 0, z), scale), CAMERA, WHITE, shadows=True)
    assert rendering.over(BLACK).shape == BLACK.shape
    assert np.isfinite(rendering.depth).all()
