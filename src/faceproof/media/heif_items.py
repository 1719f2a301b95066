"""The table of contents of a HEIF file (ISO/IEC 23008-12): its items, their properties and where their bytes lie."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import BinaryIO

_BRANDS = frozenset({b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"mif2", b"msf1"})
_MAX_TOP_BOXES = 100
_MAX_META_BYTES = 16 * 10**6


def is_heif(file: BinaryIO) -> bool:
    """Return whether the file declares itself as HEIF, and not as AVIF, which uses the same container."""
    file.seek(0)
    header = file.read(256)
    if header[4:8] != b"ftyp":
        return False
    brands = {header[offset : offset + 4] for offset in range(8, min(int.from_bytes(header[:4]), 256), 4)}
    return bool(brands & _BRANDS) and not brands & {b"avif", b"avis"}


class Fields(io.BytesIO):
    """The content of a box, to be read field by field."""

    def number(self, size: int, *, signed: bool = False) -> int:
        if len(data := self.read(size)) < size:
            raise ValueError("a box ends too early")
        return int.from_bytes(data, signed=signed)

    def version_and_flags(self) -> tuple[int, int]:
        return self.number(1), self.number(3)

    def boxes(self) -> Iterator[tuple[bytes, "Fields"]]:
        return ((kind, Fields(self.read(size))) for kind, size in _boxes(self))


@dataclass
class Item:
    """A coded image, an image that is derived from others, or metadata."""

    kind: bytes = b""
    properties: list[tuple[bytes, bytes]] = field(default_factory=list)  # in the order in which they apply
    references: dict[bytes, list[int]] = field(default_factory=dict)  # the numbers of other items, by relation
    extents: list[tuple[int, int]] = field(default_factory=list)  # offsets and lengths
    is_inline: bool = False  # whether the offsets count in the `idat` box, and not in the file

    def find(self, kind: bytes, start: bytes = b"") -> bytes | None:
        """Return what follows `start` in the first property of this kind that begins with it."""
        values = (data for property_kind, data in self.properties if property_kind == kind)
        return next((data[len(start) :] for data in values if data.startswith(start)), None)


class HeifItems:
    """The items of a HEIF file by number. `primary` is the one to show, or None if the file holds only a video."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.items: dict[int, Item] = defaultdict(Item)
        self.primary: int | None = None
        self._inline = Fields()
        file.seek(0)
        size = next((size for kind, size in islice(_boxes(file), _MAX_TOP_BOXES) if kind == b"meta"), 0)
        if size > _MAX_META_BYTES:
            raise ValueError("its table of contents is too large")
        for kind, box in Fields(file.read(size)[4:]).boxes():
            if kind == b"pitm":
                self.primary = box.number(4 if box.version_and_flags()[0] else 2)
            elif kind == b"idat":
                self._inline = box
            elif kind == b"iinf":
                self._read_kinds(box)
            elif kind == b"iloc":
                self._read_locations(box)
            elif kind == b"iref":
                self._read_references(box)
            elif kind == b"iprp":
                self._read_properties(box)

    def data(self, item: Item) -> bytes:
        """Return the bytes of an item."""
        source = self._inline if item.is_inline else self._file
        size = source.seek(0, io.SEEK_END)
        extents = [(offset, length or size - offset) for offset, length in item.extents]
        if any(not 0 <= length <= size - offset for offset, length in extents) or sum(n for _, n in extents) > size:
            raise ValueError("its picture lies beyond the end of the file")
        parts = []
        for offset, length in extents:
            source.seek(offset)
            parts.append(source.read(length))
        return b"".join(parts)

    def _read_kinds(self, box: Fields) -> None:
        box.number(4 if box.version_and_flags()[0] else 2)  # the number of entries
        for _, entry in box.boxes():
            if (version := entry.version_and_flags()[0]) >= 2:
                item = self.items[entry.number(2 if version == 2 else 4)]
                entry.number(2)  # its protection
                item.kind = entry.read(4)

    def _read_locations(self, box: Fields) -> None:
        version, _ = box.version_and_flags()
        offset_size, length_size = divmod(box.number(1), 16)
        base_size, index_size = divmod(box.number(1), 16)
        number_size = 4 if version == 2 else 2
        for _ in range(box.number(number_size)):
            item = self.items[box.number(number_size)]
            item.is_inline = version > 0 and box.number(2) & 15 == 1
            box.number(2)  # which file holds it
            base, count = box.number(base_size), box.number(2)
            for _ in range(count if length_size else 1):  # Without lengths, one extent runs to the end.
                box.number(index_size if version else 0)
                item.extents.append((base + box.number(offset_size), box.number(length_size)))

    def _read_references(self, box: Fields) -> None:
        number_size = 4 if box.version_and_flags()[0] else 2
        for relation, entry in box.boxes():
            item = self.items[entry.number(number_size)]
            item.references.setdefault(relation, []).extend(entry.number(number_size) for _ in range(entry.number(2)))

    def _read_properties(self, box: Fields) -> None:
        properties: list[tuple[bytes, bytes]] = []
        for kind, part in box.boxes():
            if kind == b"ipco":
                properties = [(name, content.read()) for name, content in part.boxes()]
            elif kind == b"ipma":
                version, flags = part.version_and_flags()
                index_size, index_mask = (2, 0x7FFF) if flags & 1 else (1, 0x7F)
                for _ in range(part.number(4)):
                    item = self.items[part.number(4 if version else 2)]
                    indices = [part.number(index_size) & index_mask for _ in range(part.number(1))]
                    item.properties += [properties[index - 1] for index in indices if index]
                    if len(item.properties) > 255:  # One entry holds no more, and an item has only one entry.
                        raise ValueError("an item has too many properties")


def _boxes(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield the kind and content size of each remaining box, with the file positioned at the start of that content."""
    start, end = file.tell(), file.seek(0, io.SEEK_END)
    while start + 8 <= end:
        file.seek(start)
        size, kind = int.from_bytes(file.read(4)), file.read(4)
        if size == 1:  # The real size follows, in 64 bits.
            size = int.from_bytes(file.read(8))
        elif size == 0:  # The box runs to the end of the file.
            size = end - start
        if not file.tell() <= start + size <= end:
            raise ValueError("a box ends too early")
        yield kind, start + size - file.tell()
        start += size
