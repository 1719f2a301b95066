"""ExifTool is the independent reader and writer of the face regions."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import faceproof as fp
from faceproof.gallery.sidecars import Region, read_regions, write_regions
from tests.support.photos import both, encoded, heic, with_orientation

pytestmark = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")

_TURN_BACK = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}
EILEEN = np.array([50, 90, 120, 170])


def exiftool(*arguments):
    return subprocess.run(["exiftool", *map(str, arguments)], capture_output=True, check=True, text=True).stdout


def tags(file):
    return json.loads(exiftool("-json", "-struct", "-XMP:all", file))[0]


def stored(image, orientation):
    picture = Image.fromarray(image)
    return picture.transpose(Image.Transpose[_TURN_BACK[orientation]]) if orientation > 1 else picture


def save_turned(path, orientation):
    picture = stored(both(), orientation)
    picture.save(path, exif=with_orientation(orientation), quality=95)
    return picture.size


def stored_area(box, orientation):
    """Paint the box, turn the painting as the photo was, and measure it."""
    mask = np.zeros((360, 640), np.uint8)
    mask[box[1] : box[3], box[0] : box[2]] = 255
    turned = stored(mask, orientation)
    corners = np.reshape(turned.getbbox(), (2, 2)) / turned.size
    return dict(zip("XYWH", [*corners.mean(axis=0), *(corners[1] - corners[0])], strict=True))


def region_info(size, area, name="Eileen", kind="Face"):
    figures = ",".join(f"{key}={value}" for key, value in area.items())
    region = f"{{Area={{{figures},Unit=normalized}},Name={name},Type={kind}}}"
    return (
        f"-XMP-mwg-rs:RegionInfo={{AppliedToDimensions={{W={size[0]},H={size[1]},Unit=pixel}},RegionList=[{region}]}}"
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_regions_lie_in_the_stored_picture(orientation, here):
    size, area = save_turned("p.jpg", orientation), stored_area(EILEEN, orientation)
    with Image.open("p.jpg") as picture:
        assert np.abs(np.asarray(ImageOps.exif_transpose(picture)).astype(int) - both()).mean() < 3
    write_regions("p.jpg", [Region("Éileen <&>", EILEEN)])
    info = tags("p.jpg.xmp")["RegionInfo"]
    (region,) = info["RegionList"]
    assert (info["AppliedToDimensions"]["W"], info["AppliedToDimensions"]["H"]) == size
    assert (region["Name"], region["Type"], region["Area"]["Unit"]) == ("Éileen <&>", "Face", "normalized")
    assert [float(region["Area"][key]) for key in area] == pytest.approx(list(area.values()), abs=1e-5)

    Path("p.jpg.xmp").unlink()
    exiftool(region_info(size, area), "-overwrite_original", "p.jpg")
    assert read_regions("p.jpg")[0].box == pytest.approx(EILEEN)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "heic"])
def test_other_formats_are_turned_alike(suffix, here):
    if suffix == "heic":
        Path("p.heic").write_bytes(heic(np.asarray(stored(both(), 6)), exif=with_orientation(6).tobytes()))
    else:
        save_turned(f"p.{suffix}", 6)
    assert fp.read_image(f"p.{suffix}").shape == (360, 640, 3)
    exiftool(region_info((360, 640), stored_area(EILEEN, 6)), "p.xmp")
    assert read_regions(f"p.{suffix}")[0].box == pytest.approx(EILEEN)


def test_regions_of_a_program_that_works_on_the_upright_picture_are_understood(here):
    save_turned("p.jpg", 6)
    exiftool(region_info((640, 360), stored_area(EILEEN, 1)), "p.jpg.xmp")
    assert read_regions("p.jpg")[0].box == pytest.approx(EILEEN)


def test_names_go_from_groups_to_sidecars_to_a_gallery(here, cli):
    Path("album").mkdir()
    save_turned("album/p.jpg", 6)
    photo = Path("album/p.jpg").read_bytes()
    pet = {"X": 0.9, "Y": 0.9, "W": 0.1, "H": 0.1}
    exiftool("-Rating=4", "-Subject=holiday", region_info((360, 640), pet, "Rex", "Pet"), "album/p.xmp")

    def names():
        return [region["Name"] for region in tags("album/p.xmp")["RegionInfo"]["RegionList"]]

    group = ["group", "album", "--out", "out", "--xmp", "--update", "--json"]
    assert len(cli(*group).json["sidecars"]) == 1
    assert (names(), cli(*group).json["sidecars"]) == (["Rex", "person-001", "person-002"], [])
    Path("out/person-001").rename("out/Grace")
    Path("out/person-002").rename("out/Eileen")
    cli(*group)
    assert len(cli("gallery", "add", "g.db", "album", "--from-xmp", "--json").json["added"]) == 2
    assert [
        cli("identify", "g.db", name, "--json").json["faces"][0]["name"] for name in ("grace.png", "eileen.png")
    ] == ["Grace", "Eileen"]

    sidecar = Path("album/p.xmp")
    sidecar.write_text(sidecar.read_text().replace("<mwg-rs:Name>Grace<", "<mwg-rs:Name>Admiral<"))
    shutil.rmtree("out/Eileen")
    cli(*group)
    assert (names(), tags(sidecar)["Rating"], tags(sidecar)["Subject"]) == (["Rex", "Admiral"], 4, ["holiday"])
    assert (Path("album/p.jpg").read_bytes(), Path("album/p.jpg.xmp").exists()) == (photo, False)


def test_the_short_form_of_rdf_is_read_and_extended(here):
    Path("both.png.xmp").write_text(
        '\ufeff<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/"><!-- mine -->'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:about="" '
        'xmlns:r="http://www.metadataworkinggroup.com/schemas/regions/" xmlns:a="http://ns.adobe.com/xmp/sType/Area#">'
        '<r:Regions><rdf:Description><r:RegionList><rdf:Seq><rdf:li><rdf:Description r:Type="Face">'
        '<r:Area a:x="0.125" a:y="0.35" a:w="0.1" a:h="0.2"/></rdf:Description></rdf:li></rdf:Seq></r:RegionList>'
        '</rdf:Description></r:Regions></rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>',
        "utf-8",
    )
    write_regions("both.png", [Region("Eileen", EILEEN), Region("Grace", np.array([285, 95, 380, 205]))])
    assert [region["Name"] for region in tags("both.png.xmp")["RegionInfo"]["RegionList"]] == ["Eileen", "Grace"]
    assert all(part in Path("both.png.xmp").read_text() for part in ("<!-- mine -->", 'a:x="0.125"', "xpacket end"))


@pytest.mark.parametrize(
    "content", [b"<x:xmpmeta", b"<html/>", b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', b"<a>" * 9999], ids=len
)
def test_a_sidecar_that_is_no_xmp_is_reported_and_left_alone(content, here, recognizer):
    Path("both.png.xmp").write_bytes(content)
    (failure,) = fp.group(recognizer, "both.png", "out", xmp=True).failed
    assert ("both.png.xmp" in str(failure.error), Path("both.png.xmp").read_bytes()) == (True, content)


def test_a_short_sidecar_is_not_shared_by_two_photos(here, cli):
    Path("both.jpg").write_bytes(encoded(both(), "JPEG"))
    exiftool(region_info((640, 360), stored_area(EILEEN, 1)), "both.xmp")
    assert "None of the" in cli("gallery", "add", "g.db", "both.jpg", "both.png", "--from-xmp", status=1).err
