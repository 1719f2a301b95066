"""YuNet and SCRFD on our engines, against OpenCV and the insightface package on the same files."""

import shutil

import cv2
import numpy as np
import onnx
import pytest

import faceproof as fp
from faceproof.geometry.alignment import transform_points
from faceproof.geometry.faces import overlap
from faceproof.recognition.detection.registry import load_detector
from faceproof.runtime.engines import Engine
from tests.support.models import write_onnx
from tests.support.photos import both, grace

YUNETS = ["face_detection_yunet_2023mar.onnx", "yunet_n_dynamic.onnx"]
SCRFD = "scrfd_2.5g_bnkps.onnx"
ENGINES = ["onnxruntime", "openvino"]


def lfw(data, count):
    photos = sorted((data / "lfw").rglob("*.jpg"))
    return [fp.read_image(path) for path in photos[:: len(photos) // count][:count]]


def scene(shape, *places):
    """A grey picture with a portrait at each (x, y, side of its face)."""
    photo = grace()
    box = fp.Recognizer().detect(photo)[0].box
    picture, centres = np.full((*shape, 3), 120, np.uint8), []
    for x, y, side in places:
        scale = side / (box[3] - box[1])
        small = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        picture[y : y + len(small), x : x + small.shape[1]] = small
        centres.append((box[:2] + box[2:]) / 2 * scale + (x, y))
    return picture, np.array(centres)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("file", YUNETS)
def test_yunet_decodes_as_opencv_does(file, engine, model_files, data):
    detector, _, _ = load_detector(model_files / file, Engine(engine))
    reference = cv2.FaceDetectorYN.create(str(model_files / file), "", (0, 0), 0.6, 0.3)
    for photo in [*lfw(data, 4), both()[:300, :500]]:
        reference.setInputSize(photo.shape[1::-1])
        _, rows = reference.detect(photo[:, :, ::-1].copy())
        found = detector._network(photo)
        for row in rows:
            face = found.face(int(np.argmin(np.abs(found.scores - row[14]) + np.abs(found.boxes[:, 0] - row[0]))))
            np.testing.assert_allclose(face.landmarks.ravel(), row[4:14], atol=0.01)
            np.testing.assert_allclose(face.box, [*row[:2], *row[:2] + row[2:4]], atol=0.01)
            assert face.score == pytest.approx(row[14], abs=1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_pack_gives_what_the_insightface_package_gives(model_files, data, tmp_path):
    from insightface.app import FaceAnalysis

    shutil.copy(model_files / SCRFD, tmp_path)
    fp.export_model("mobileface-small", tmp_path / "exported.onnx")
    model = onnx.load(tmp_path / "exported.onnx")
    del model.metadata_props[:]  # A pack's files hold no spec.
    onnx.save(model, tmp_path / "exported.onnx")
    peer = FaceAnalysis(str(tmp_path), providers=["CPUExecutionProvider"])
    peer.prepare(ctx_id=-1)
    ours = fp.Recognizer(tmp_path)
    for photo in [*lfw(data, 8), lfw(data, 1)[0][20:230, 50:200], grace()]:
        face = ours.detect(photo)[0]
        theirs = max(peer.get(photo[:, :, ::-1].copy()), key=lambda other: overlap(face.box, other.bbox[None])[0])
        assert np.abs(face.landmarks - theirs.kps).max() < 0.05
        assert face.score == pytest.approx(theirs.det_score, abs=1e-3)
        assert ours.embed(photo) @ theirs.normed_embedding > 0.999


@pytest.mark.slow
@pytest.mark.parametrize("file", [*YUNETS, SCRFD])
def test_min_face_decides_which_faces_of_a_large_photo_are_found(file, model_files):
    # With the default limit, the two small faces lie on edges between YuNet's tiles.
    photo, centres = scene((1500, 2700), (100, 100, 420), (1760, 300, 44), (1370, 1300, 44), (2200, 900, 110))
    for min_face, wanted in [(32, [0, 1, 2, 3]), (90, [0, 3]), (300, [0])]:
        faces = fp.Recognizer(detector=model_files / file, min_face=min_face).detect(photo)
        distances = [np.linalg.norm(centres - (face.box[:2] + face.box[2:]) / 2, axis=1) for face in faces]
        assert sorted(np.argmin(distances, axis=1)) == wanted
        assert all(row.min() < 0.2 * face.area**0.5 for row, face in zip(distances, faces, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("angle", [25, -25, 90, 180, 270])
def test_yunets_landmarks_follow_a_tilted_or_turned_face(angle, model_files, data):
    recognizer = fp.Recognizer(detector="yunet-large")
    matrix = cv2.getRotationMatrix2D((124.5, 124.5), angle, 1)
    errors = []
    for photo in lfw(data, 8):
        upright, turned = (recognizer.detect(one)[0] for one in (photo, cv2.warpAffine(photo, matrix, (250, 250))))
        gaps = np.linalg.norm(transform_points(upright.landmarks, matrix) - turned.landmarks, axis=1)
        errors.append(gaps.mean() / upright.area**0.5)
    # Landmarks that ignore a tilt of 25° are off by 0.11, and YuNet now and then overlooks one.
    assert np.median(errors) < 0.055
    assert max(errors) < 0.12


@pytest.mark.slow
def test_a_search_that_stops_early_gives_the_face_of_a_full_search(model_files, data):
    recognizer, photos = fp.Recognizer("mobileface-small"), lfw(data, 20)
    photos.append(scene((600, 900), (50, 50, 60), (400, 250, 40))[0])
    first = [recognizer.embed_many([photo], all_faces=True).embeddings[0] for photo in photos]
    np.testing.assert_allclose((recognizer.embed_many(photos).embeddings * first).sum(axis=1), 1, atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 2), (20, 20)])
@pytest.mark.parametrize("file", [YUNETS[1], SCRFD])
def test_a_picture_of_any_shape_can_be_searched(file, shape, model_files):
    recognizer = fp.Recognizer(detector=model_files / file, engine="onnxruntime")
    assert recognizer.detect(np.full((*shape, 3), 200, np.uint8)) == []


def test_an_scrfd_that_was_exported_for_one_size_is_run_at_that_size(model_files, tmp_path):
    model = onnx.load(model_files / SCRFD)
    for side, length in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], (256, 320), strict=True):
        side.dim_value = length
    onnx.save(model, tmp_path / "fixed.onnx")
    fixed, free = (
        fp.Recognizer(detector=file).detect(grace()) for file in (tmp_path / "fixed.onnx", model_files / SCRFD)
    )
    assert overlap(fixed[0].box, free[0].box[None])[0] > 0.85


@pytest.mark.parametrize("fault", ["cut off", "empty", "a recogniser", "without landmarks"])
def test_a_wrong_detector_file_is_named_and_left_alone(fault, model_files, tmp_path):
    path, whole = tmp_path / "detector.onnx", (model_files / SCRFD).read_bytes()
    if fault == "a recogniser":
        write_onnx(path)
    elif fault == "without landmarks":
        model = onnx.load_from_string(whole)
        del model.graph.output[6:]
        onnx.save(model, path)
    else:
        path.write_bytes(whole[: len(whole) // 2 if fault == "cut off" else 0])
    before = path.read_bytes()
    with pytest.raises(fp.ModelError, match=r"detector\.onnx is not"):
        fp.Recognizer(detector=path)
    assert path.read_bytes() == before
