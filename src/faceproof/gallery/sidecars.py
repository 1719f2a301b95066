"""Read and write named faces as XMP regions, as the Metadata Working Group (MWG) defines them.

A region is given by its centre and size, as fractions of the picture as it is stored, before any EXIF rotation.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree

from faceproof.errors import MediaError
from faceproof.geometry.faces import overlap
from faceproof.media.discovery import IMAGE_SUFFIXES, has_video_name
from faceproof.media.images import read_layout
from faceproof.media.stored_layout import StoredLayout
from faceproof.storage.files import write_bytes

MAX_XMP_BYTES = 10**7

_NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "faceproof": "urn:faceproof:xmp:1/",
}
_EMPTY_XMP = f'<x:xmpmeta xmlns:x="{_NAMESPACES["x"]}"><rdf:RDF xmlns:rdf="{_NAMESPACES["rdf"]}"/></x:xmpmeta>'.encode()
_SAME_FACE_SHARE = 0.5

Element = Any  # lxml has no type annotations.


@dataclass(frozen=True, eq=False)
class Region:
    name: str | None
    box: np.ndarray  # This is (x1, y1, x2, y2) in pixels of the upright picture.


def read_regions(photo: str) -> list[Region]:
    """Return the faces that a photo's sidecar lists, or else those in the photo's own XMP."""
    if has_video_name(photo):
        return []
    layout = read_layout(photo)
    for sidecar in _sidecars(photo):
        if (regions := _find(_read(sidecar), ".//mwg-rs:Regions")) is not None:
            return [region for _, region in _faces(regions, layout, str(sidecar))]
    regions = _find(_parse(layout.xmp, photo), ".//mwg-rs:Regions") if layout.xmp else None
    return [] if regions is None else [region for _, region in _faces(regions, layout, photo)]


def write_regions(photo: str, faces: Sequence[Region]) -> list[Path]:
    """Put these faces in the place of those that were written before, and return the sidecars that changed.

    All else in a sidecar is kept. That includes a region that another program has named or renamed.
    """
    sidecars = _sidecars(photo) or ([Path(f"{photo}.xmp")] if faces else [])
    if not sidecars or has_video_name(photo):
        return []
    if unfit := [face.name for face in faces if re.search(r"[\0-\x1f\ud800-\udfff\ufffe\uffff]", face.name or "")]:
        raise MediaError(f"The name {unfit[0]!r} in {photo} holds a character that XMP does not allow.")
    layout, changed = read_layout(photo), []
    for sidecar in sidecars:
        exists = sidecar.exists()
        root = _read(sidecar) if exists else _parse(_EMPTY_XMP, photo)
        before = _serialised(root)
        _replace_faces(root, faces, layout, str(sidecar))
        if not exists:
            etree.indent(root)
        if (after := _serialised(root)) != before:
            write_bytes(sidecar, after, private=False)  # A photo manager often runs as another user.
            changed.append(sidecar)
    return changed


def _replace_faces(root: Element, faces: Sequence[Region], layout: StoredLayout, name: str) -> None:
    regions = _find(root, ".//mwg-rs:Regions")
    missing = list(faces)
    for item, region in [] if regions is None else list(_faces(regions, layout, name)):
        same = max(missing, key=lambda face: _shared_area(face.box, region.box), default=None)
        if same and _shared_area(same.box, region.box) <= _SAME_FACE_SHARE:
            same = None
        is_ours = region.name is not None and region.name == _value(item, "mwg-rs:Extensions", "faceproof:Name")
        if same:
            missing.remove(same)
            if is_ours or not region.name:
                _set_name(item, same.name or "")
        elif is_ours:
            item.getparent().remove(item)
    if not missing:
        return
    if regions is None:
        regions = _new_regions(root, layout)
    region_list = _find(_fields(regions), "mwg-rs:RegionList")
    if region_list is None:
        region_list = _child(_fields(regions), "mwg-rs:RegionList")
    bag = next(region_list.iterchildren(_tag("rdf:Bag"), _tag("rdf:Seq")), None)
    bag = _child(region_list, "rdf:Bag") if bag is None else bag
    for face in missing:
        corners = _layout_of(regions, layout).to_stored(face.box).clip(0, 1).reshape(2, 2)
        figures = dict(zip("xywh", (*corners.mean(axis=0), *(corners[1] - corners[0])), strict=True))
        item = _structure(bag, "rdf:li", {"mwg-rs:Type": "Face"})
        area = {f"stArea:{key}": f"{figure:.6f}" for key, figure in figures.items()}
        _structure(item, "mwg-rs:Area", area | {"stArea:unit": "normalized"})
        _set_name(item, face.name or "")


def _new_regions(root: Element, layout: StoredLayout) -> Element:
    rdf = next(root.iter(_tag("rdf:RDF")))
    first = _find(rdf, "rdf:Description")
    about = "" if first is None else first.get(_tag("rdf:about"), "")  # All descriptions must have one subject.
    namespaces = {prefix: uri for prefix, uri in _NAMESPACES.items() if prefix != "x"}
    description = etree.SubElement(rdf, _tag("rdf:Description"), {_tag("rdf:about"): about}, namespaces)
    regions = _structure(description, "mwg-rs:Regions", {})
    size = {"stDim:w": str(layout.width), "stDim:h": str(layout.height), "stDim:unit": "pixel"}
    _structure(regions, "mwg-rs:AppliedToDimensions", size)
    return regions


def _set_name(item: Element, name: str) -> None:
    """Write the name twice. While both agree, no other program has changed it."""
    extensions = _find(_fields(item), "mwg-rs:Extensions")
    if extensions is None:
        extensions = _structure(_fields(item), "mwg-rs:Extensions", {})
    for holder, field in ((_fields(item), "mwg-rs:Name"), (_fields(extensions), "faceproof:Name")):
        if holder.get(_tag(field)) is not None or (holder is extensions and not holder.get(_tag("rdf:parseType"))):
            holder.set(_tag(field), name)
        else:
            element = _find(holder, field)
            (_child(holder, field) if element is None else element).text = name


def _faces(regions: Element, layout: StoredLayout, name: str) -> Iterator[tuple[Element, Region]]:
    """Yield the regions that are faces. Pets, focus points and areas that are mere points are passed over."""
    for item in _fields(regions).iterfind("mwg-rs:RegionList/*/rdf:li", _NAMESPACES):
        texts = [_value(item, "mwg-rs:Area", f"stArea:{key}") for key in "xywh"]
        if (_value(item, "mwg-rs:Type") or "Face").casefold() != "face" or None in texts:
            continue
        try:
            x, y, width, height = (float(str(text).replace(",", ".")) for text in texts)
        except ValueError as error:
            raise MediaError(f"{name} has a face region whose area is not four numbers: {texts}.") from error
        box = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        if _value(item, "mwg-rs:Area", "stArea:unit") == "pixel":
            box /= np.tile(_applied_size(regions) or (layout.width, layout.height), 2)
        if np.isfinite(box).all() and min(width, height) > 0:
            yield item, Region(_value(item, "mwg-rs:Name"), _layout_of(regions, layout).to_upright(box))


def _layout_of(regions: Element, layout: StoredLayout) -> StoredLayout:
    """Some programs give regions in the upright picture. The size that they record then has its sides swapped."""
    size = _applied_size(regions)
    if size and layout.is_sideways and (size[0] - size[1]) * (layout.width - layout.height) < 0:
        return StoredLayout(*layout.upright_size)
    return layout


def _applied_size(regions: Element) -> tuple[float, float] | None:
    try:
        width, height = (float(_value(regions, "mwg-rs:AppliedToDimensions", f"stDim:{key}") or 0) for key in "wh")
    except ValueError:
        return None
    return (width, height) if min(width, height) > 0 else None


def _shared_area(first: np.ndarray, second: np.ndarray) -> float:
    return float(overlap(first, second[None], of_smaller=True)[0])


def _sidecars(photo: str) -> list[Path]:
    """Return `photo.jpg.xmp` and `photo.xmp`, if they exist. The second counts if no other photo has its stem."""
    path = Path(photo)
    long, short = (
        [sidecar for suffix in (".xmp", ".XMP") if (sidecar := Path(f"{base}{suffix}")).is_file()][:1]
        for base in (path, path.with_suffix(""))
    )
    if short and path.suffix and all(map(path.samefile, _photos_with_stem(path))):
        return long + short
    return long


def _photos_with_stem(path: Path) -> Iterator[Path]:
    suffixes = (variant for suffix in IMAGE_SUFFIXES for variant in (suffix, suffix.upper()))
    return (other for suffix in suffixes if (other := path.with_suffix(suffix)).is_file())


def _read(sidecar: Path) -> Element:
    try:
        with sidecar.open("rb") as file:
            return _parse(file.read(MAX_XMP_BYTES + 1), str(sidecar))
    except OSError as error:
        raise MediaError(f"{sidecar} cannot be read: {error.strerror}.") from error


def _parse(content: bytes, name: str) -> Element:
    if len(content) > MAX_XMP_BYTES:
        raise MediaError(f"The XMP of {name} has more than {MAX_XMP_BYTES / 1e6:g} MB, which is the limit.")
    is_wide = content[:2] in (b"\xff\xfe", b"\xfe\xff")
    try:
        text = content if is_wide else content.strip(b"\0 \t\r\n") or _EMPTY_XMP
        root = etree.fromstring(text, etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        raise MediaError(f"The XMP of {name} is damaged ({error.msg}), so it was left as it is.") from error
    if root.getroottree().docinfo.doctype or next(root.iter(_tag("rdf:RDF")), None) is None:
        raise MediaError(f"{name} holds XML that is not XMP, so it was left as it is.")
    return root


def _serialised(root: Element) -> bytes:
    return bytes(etree.tostring(root.getroottree(), encoding="utf-8")) + b"\n"


def _tag(name: str) -> str:
    prefix, local = name.split(":")
    return f"{{{_NAMESPACES[prefix]}}}{local}"


def _find(parent: Element, path: str) -> Element:
    return parent.find(path, _NAMESPACES)


def _fields(structure: Element) -> Element:
    """Return the element that holds a structure's fields. RDF may wrap them in a description."""
    description = _find(structure, "rdf:Description")
    return structure if description is None else description


def _value(structure: Element, *path: str) -> str | None:
    """Return a field of nested structures, which RDF writes either as an attribute or as an element."""
    holder = _fields(structure)
    element = _find(holder, path[0])
    if len(path) > 1:
        return None if element is None else _value(element, *path[1:])
    text = holder.get(_tag(path[0]), "") if element is None else "".join(element.itertext())
    return text.strip() or None


def _child(parent: Element, name: str) -> Element:
    prefix = name.partition(":")[0]
    return etree.SubElement(parent, _tag(name), nsmap={prefix: _NAMESPACES[prefix]})


def _structure(parent: Element, name: str, fields: dict[str, str]) -> Element:
    structure = _child(parent, name)
    structure.set(_tag("rdf:parseType"), "Resource")
    for field, text in fields.items():
        _child(structure, field).text = text
    return structure
