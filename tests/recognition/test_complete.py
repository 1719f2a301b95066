"""`complete` and `--complete`, with the shipped weights."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image, ImageCms, ImageDraw, ImageFont

import faceproof as fp
from faceproof.datasets.protocols import Samples
from faceproof.evaluation.embedding import Embedder
from faceproof.evaluation.views import CLEAN, View
from faceproof.media.images import write_image
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.catalog import SHIPPED
from faceproof.runtime.engines import Engine
from faceproof.storage.journal import Journal
from tests.support import photos
from tests.support.photos import eileen, grace

pytestmark = pytest.mark.slow

FACE = np.s_[70:165, 90:175]


def captioned(photo, at=(132, 120), size=20):
    """By Pillow, in its own font, which no training has seen."""
    picture = Image.fromarray(photo)
    ImageDraw.Draw(picture).text(at, "SAMPLE", (40, 220, 255), ImageFont.load_default(size), anchor="mm")
    return np.asarray(picture)


@pytest.fixture(scope="module")
def completing(own_cache):
    return fp.Recognizer(detector="mtcnn-robust")


@pytest.mark.parametrize("scale", [0.7, 1, 4])
def test_a_caption_goes_at_any_resolution_and_no_other_pixel_changes(completing, scale):
    clean = photos.resized(grace(), scale)
    covered = captioned(clean, (132 * scale, 120 * scale), 20 * scale)
    done = completing.complete(covered)
    assert np.array_equal(done.image[done.mask == 0], covered[done.mask == 0])
    assert fp.psnr(clean, done.image) > fp.psnr(clean, covered) + 7
    assert np.mean(done.mask > 0) < 0.03


def test_clean_faces_stay_as_they_are_and_each_covered_one_is_completed(completing):
    assert not completing.complete(photos.both()).mask.any()
    done = completing.complete(photos.scene((captioned(grace()), 0, 0), (captioned(eileen()), 300, 0)))
    assert len(done.faces) == 2
    assert min(np.count_nonzero(half) for half in (done.mask[:, :280], done.mask[:, 280:])) > 200


def test_in_8_bits_it_fills_the_same_pixels_about_as_well(recognizer):
    crop = recognizer.align(grace())
    covered = captioned(crop, (75, 70), 24)
    exact, rounded = (
        fp.Recognizer(aligned=True, engine="openvino", precision=precision).complete(covered)
        for precision in ("float32", "auto")
    )
    assert np.array_equal(exact.image, rounded.image) != Engine("openvino").prefers_int8
    assert np.sum((exact.mask > 0) != (rounded.mask > 0)) < 0.05 * np.count_nonzero(exact.mask)
    assert fp.psnr(crop, rounded.image) > fp.psnr(crop, exact.image) - 0.5


def test_the_command_can_be_kept_to_float32(here, cli):
    write_image("x.png", covered := captioned(grace()))
    cli("complete", "x.png", "--out", "out", "--precision", "float32")
    exact = fp.Recognizer(detector="mtcnn-robust", precision="float32").complete(covered)
    assert np.array_equal(fp.read_image("out/x.png"), exact.image)


def test_results_in_8_bits_are_not_stored_as_those_in_float32():
    own = str(SHIPPED / "dlib-robust.onnx")  # as a file, it runs in float32 either way
    keys = {
        backend_of(
            fp.Recognizer(own, spec={"std": 256}, complete=True, engine="openvino", precision=precision)
        ).settings_key
        for precision in ("float32", "auto")
    }
    assert len(keys) == 1 + Engine("openvino").prefers_int8


def test_nothing_under_a_users_mask_reaches_the_result(recognizer):
    crop, mask = recognizer.align(grace()), np.zeros((150, 150), bool)
    mask[90:120, 50:100] = True
    aligned = fp.Recognizer(aligned=True)
    first, second = (aligned.complete(np.where(mask[..., None], np.uint8(one), crop), mask=mask) for one in (0, 255))
    assert np.array_equal(first.image, second.image)
    assert np.array_equal(first.mask, mask * 255)
    assert np.abs(first.image[mask].mean(axis=0) - crop[mask].mean(axis=0)).max() < 30
    with pytest.raises(fp.MediaError, match="mask is 150×149, and the upright photo 150×150"):
        aligned.complete(crop, mask=mask[1:])


def test_a_block_at_the_edge_of_another_templates_crop_is_not_filled_with_black():
    crop = np.maximum(fp.Recognizer().align(grace(), template="arcface", size=112), 120)
    covered = crop.copy()
    covered[80:, 40:72] = 20, 200, 60
    done = fp.Recognizer(aligned="arcface").complete(covered)
    assert done.image[-3:, 44:68].mean() == pytest.approx(crop[-3:, 44:68].mean(), abs=35)


def test_the_grid_in_a_filled_block_is_for_recognisers_alone(recognizer):
    covered, completing = recognizer.align(grace()), fp.Recognizer(aligned=True, complete=True)
    covered[60:125, 40:110] = 20, 200, 60
    shown, (embedded,) = completing.complete(covered).image, backend_of(completing).pipeline.inpaint([covered])
    roughness = [np.abs(np.diff(crop[75:110, 55:95].astype(int), 2, axis=1)).mean() for crop in (shown, embedded)]
    assert roughness[0] < 1 < 3 < roughness[1]


def test_the_command_writes_picture_mask_and_strip_and_says_that_they_are_invented(here, cli):
    write_image("a/x.png", captioned(grace()))
    write_image("a/x.jpg", eileen())
    write_image("a/x.mask.png", grace())
    before = {path: path.read_bytes() for path in Path("a").iterdir()}
    run = cli("complete", "a", "blank.png", "--out", "out", "--strip", "--json")
    *done, faceless = run.lines
    assert "No face" in faceless["error"]
    assert "no evidence" in run.err
    written = [one[key] for one in done for key in ("image", "mask", "strip")]
    assert sorted(written) == sorted({str(path) for path in Path("out").iterdir()})
    assert len(written) == 9
    assert all("no evidence" in Image.open(path).info["Warning"] for path in written)
    assert [one["filled"] > 0 for one in done] == [one["path"].endswith("x.png") for one in done]
    assert "could be overwritten" in cli("complete", "a", "--out", "a", status=1).err
    assert "No face" in cli("complete", "blank.png", "--out", "none", status=1).err
    assert before == {path: path.read_bytes() for path in Path("a").iterdir()}


def test_orientation_alpha_and_profile_survive(here, cli):
    covered, exif = captioned(grace()), Image.Exif()
    alpha = np.broadcast_to(np.linspace(245, 255, 256).astype(np.uint8), covered.shape[:2])
    exif[0x0112], profile = 6, ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(np.rot90(np.dstack([covered, alpha]))).save("turned.png", exif=exif, icc_profile=profile)
    cli("complete", "turned.png", "--out", "out")
    result, kept = Image.open("out/turned.png"), np.asarray(Image.open("out/turned.mask.png")) == 0
    assert (result.info["icc_profile"], result.getexif().get(0x0112, 1)) == (profile, 1)
    assert np.array_equal(np.asarray(result)[..., 3], alpha)
    assert np.array_equal(np.asarray(result)[kept, :3], covered[kept])
    assert not kept.all()


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "P", "layer"])
def test_a_mask_may_be_saved_in_any_usual_way(here, cli, mode):
    wanted = np.zeros(grace().shape[:2], np.uint8)
    wanted[130:145, 115:150] = 255
    layer = Image.fromarray(np.dstack([wanted * 0] * 3 + [wanted]))  # black paint on a transparent layer
    (layer if mode == "layer" else Image.fromarray(wanted).convert(mode)).save("mine.png")
    cli("complete", "grace.png", "--mask", "mine.png", "--out", "out")
    assert np.array_equal(Image.open("out/grace.mask.png"), wanted)
    assert fp.psnr(grace()[130:145, 115:150], fp.read_image("out/grace.png")[130:145, 115:150]) > 14


def test_masks_may_lie_beside_their_photos_and_a_large_one_leaves_no_paint(here, cli):
    wanted = np.zeros(grace().shape[:2], np.uint8)
    wanted[100:170, 85:180] = 255
    write_image("in/x.png", grace())
    Image.fromarray(wanted).save("in/x.mask.png")
    assert cli("complete", "in", "--mask", "in", "--out", "out", "--json").json["image"] == str(Path("out/x.png"))
    red, green, _ = fp.read_image("out/x.png")[wanted > 0].T.astype(int)
    assert np.max(green - red) < 40
    Image.fromarray(~wanted).save("inverted.png")
    assert "white on black" in cli("complete", "grace.png", "--mask", "inverted.png", "--out", "out", status=1).err


def test_what_cannot_be_kept_or_filled_is_said(here, completing):
    Image.fromarray(grace()).convert("CMYK").save("print.jpg", dpi=(300, 300))
    with pytest.warns(fp.FaceproofWarning, match="CMYK"):
        (done,) = fp.write_completions(completing, "print.jpg", "out")
    assert Image.open(done.image).info["dpi"] == pytest.approx((300, 300), abs=0.1)
    corner = np.zeros_like(grace())
    corner[-10:, :10] = 255
    with pytest.warns(fp.FaceproofWarning, match="100 pixels of the mask"):
        completing.complete(grace(), mask=corner)


@pytest.mark.parametrize("template", ["arcface", "custom", "dlib"])
def test_crops_of_every_template_are_completed(recognizer, template):
    clean = recognizer.align(eileen(), template=template)
    covered = captioned(clean, (len(clean) / 2, len(clean) * 0.6), len(clean) / 5)
    assert fp.psnr(clean, fp.Recognizer(aligned=template).complete(covered).image) > fp.psnr(clean, covered) + 7


def test_it_helps_any_model_and_leaves_clean_embeddings_alone(recognizer):
    both = pickle.loads(pickle.dumps(fp.Recognizer(complete=True)))
    clean = recognizer.embed(grace())
    assert np.array_equal(both.embed(grace()), clean)
    plain, completed = (1 - one.embed(captioned(grace(), (132, 100), 26)) @ clean for one in (recognizer, both))
    assert completed < 0.7 * plain

    def whole_pipeline(photo):
        return photo[FACE][::2, ::2, 0].astype(float).ravel() - 128

    own = [fp.Recognizer(whole_pipeline, complete=complete) for complete in (False, True)]
    plain, completed = (1 - one.embed(captioned(grace())) @ own[0].embed(grace()) for one in own)
    assert completed < 0.3 * plain


def test_the_flag_reaches_verify_identify_and_audit(here, cli, gallery):
    write_image("covered.png", captioned(grace(), (132, 100), 26))
    plain, completed = (
        cli("verify", "grace.png", "covered.png", "--json", *flag).json for flag in ([], ["--complete"])
    )
    assert completed["similarity"] > plain["similarity"]
    (face,) = cli("identify", "staff.db", "covered.png", "--complete", "--json").json["faces"]
    assert face["candidates"][0]["similarity"] == pytest.approx(completed["similarity"], abs=1e-3)
    for name, photo in (("grace", grace()), ("eileen", eileen())):
        for number in range(2):
            write_image(f"people/{name}/{number}.png", photos.variant(photo, number))
    cli("audit", "people", "--complete", "--condition", "word/eyes/0.3", "--out", "report")
    assert "--completer c2f-dan-cpu" in Path("report/report.html").read_text()
    assert completed["model"] == cli("evaluate", "people", "--complete", "--json").json["model"] == "dlib + c2f-dan-cpu"
    assert "complete` on the photos first" in cli("align", "people", "--complete", "--out", "crops", status=2).err


def test_an_audit_shows_the_model_completed_crops(here, recognizer):
    samples, views = Samples(["grace.png", "eileen.png"]), [CLEAN, View(fp.Degradation("word", 0.4, "eyes"), True)]
    plain, completed = (
        1 - np.prod(Embedder(one, Journal(None))(samples, views).vectors, axis=0).sum(axis=1).mean()
        for one in (recognizer, fp.Recognizer(complete=True))
    )
    assert completed < 0.7 * plain


def test_a_file_that_is_no_completer_or_a_newer_one_is_named(here):
    model = onnx.load(SHIPPED / "c2f-dan-cpu.onnx")
    model.metadata_props[0].value = '{"format": 2}'
    onnx.save(model, "newer.onnx")
    for file, words in (("gone.onnx", "no completer"), ("grace.png", "not a completion"), ("newer.onnx", "Upgrade")):
        with pytest.raises(fp.ModelError, match=words):
            fp.Recognizer(complete=file)


def test_the_weights_are_small_and_run_without_pytorch(here):
    assert (SHIPPED / "c2f-dan-cpu.onnx").stat().st_size < 10e6
    program = "import sys; sys.modules['torch'] = None; import faceproof; faceproof.Recognizer().complete('grace.png')"
    subprocess.run([sys.executable, "-c", program], check=True)
