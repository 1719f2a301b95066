"""Models whose crops are not square, such as the 112×96 of SphereFace and CosFace."""

import cv2
import numpy as np
import onnxruntime
import pytest

import faceproof as fp
from faceproof.media.images import write_image
from tests.support.models import write_pooling
from tests.support.photos import grace, resized

# SphereFace's own alignment has these points, for 96 columns.
POINTS = [[30.2946, 51.6963], [65.5318, 51.5014], [48.0252, 71.7366], [33.5493, 92.3655], [62.7299, 92.2041]]


@pytest.fixture(scope="module")
def photo():
    return resized(grace(), 0.25)  # So small a face is not smoothed before it is warped.


def warped(photo, landmarks, points, shape):
    """Solve for the similarity by linear least squares, and warp with OpenCV alone."""
    rows = [row for x, y in landmarks for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, right, down = np.linalg.lstsq(np.array(rows, float), np.ravel(points), rcond=None)[0]
    return cv2.warpAffine(photo, np.array([[a, -b, right], [b, a, down]]), shape[::-1])


def run(path, crop, nhwc=False):
    batch = (np.float32(crop if nhwc else crop.transpose(2, 0, 1))[None] - 127.5) / 127.5
    ((vector,),) = onnxruntime.InferenceSession(path).run(None, {"x0": batch})
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize(
    ("shape", "graph", "spec"),
    [
        ((112, 96), {}, {}),
        ((112, 96), {"nhwc": True}, {}),
        ((112, 96), {"declared": ("H", "W")}, {"size": [112, 96]}),
        ((112, 96), {}, {"template": (np.array(POINTS) + np.array([3, -6])).tolist()}),
        ((128, 81), {}, {"template": POINTS}),
        ((104, 120), {}, {"template": POINTS}),
    ],
)
def test_crops_and_embeddings_are_those_of_a_direct_warp(shape, graph, spec, photo, tmp_path):
    path = write_pooling(tmp_path / "m.onnx", shape, **graph)
    recognizer = fp.Recognizer(path, spec=spec, engine="onnxruntime")
    crop = warped(photo, recognizer.detect(photo)[0].landmarks, spec.get("template", POINTS), shape)
    vector = run(path, crop, graph.get("nhwc"))
    assert recognizer.spec.size == shape
    assert np.abs(recognizer.align(photo).astype(int) - crop).mean() < 0.5
    assert recognizer.align(photo, size=2 * max(shape)).shape == (2 * shape[0], 2 * shape[1], 3)
    assert recognizer.embed(photo) @ vector > 0.9999
    np.testing.assert_allclose(recognizer.embed_crops([crop])[0], vector, atol=1e-5)


def test_a_square_size_keeps_its_released_fingerprint():
    fingerprints = {fp.ModelSpec(size=size).fingerprint for size in (112, [112, 112])}
    assert fingerprints == {"cd91292427f5c0ce6a5019d8c0060aa2"}
    assert len(fingerprints | {fp.ModelSpec(size=size).fingerprint for size in ([112, 96], [96, 112])}) == 3


def test_square_arcface_crops_are_cut_or_refitted(photo, tmp_path):
    path = write_pooling(tmp_path / "m.onnx")
    recognizer = fp.Recognizer(path, spec={}, engine="onnxruntime")
    square = recognizer.align(photo, template="arcface")
    np.testing.assert_allclose(recognizer.embed_crops([square])[0], run(path, square[:, 8:104]), atol=1e-5)
    shifted = fp.Recognizer(path, spec={"template": (np.array(POINTS) + np.array([4, 0])).tolist()})
    with pytest.warns(fp.FaceproofWarning, match="taken to follow the ArcFace template"):
        assert shifted.embed_crops([square])[0] @ run(path, square[:, 4:100]) > 0.9999
    with pytest.raises(fp.MediaError, match="square or 96×112"):
        recognizer.embed_crops([square[:, :60]])


def test_code_gets_such_crops_and_their_mirror_images(photo):
    batches = []

    def embed(batch):
        batches.append(batch)
        return batch[:, 0, 56]

    fp.Recognizer(embed, spec={"size": [112, 96], "mirror": True}).embed(photo)
    assert batches[-1].shape == (2, 3, 112, 96)
    np.testing.assert_array_equal(batches[-1][0], batches[-1][1, ..., ::-1])


@pytest.mark.slow
def test_written_fused_and_completed_crops_have_the_models_shape(photo, here, cli):
    write_pooling("m.onnx")
    write_image("small.png", photo)
    cli("align", "small.png", "--model", "m.onnx", "--out", "crops")
    recognizer, crop = fp.Recognizer("m.onnx", spec={}), fp.read_image("crops/small.png")
    np.testing.assert_array_equal(crop, recognizer.align(photo))
    assert recognizer.aggregate([photo, photo]).image.shape == crop.shape == (112, 96, 3)
    mask = np.zeros((112, 96), bool)
    mask[60:70, 10:30] = True
    completion = fp.Recognizer("m.onnx", spec={}, aligned=True).complete(crop, mask=mask)
    np.testing.assert_array_equal(completion.mask > 0, mask)
    np.testing.assert_array_equal(completion.image[~mask], crop[~mask])
