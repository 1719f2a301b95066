"""RecordIO packs, written from the description of MXNet's format."""

import struct

MAGIC = struct.pack("<I", 0xCED7230A)


def record(labels, image=b""):
    """One label is kept in the header, and a list after it."""
    if isinstance(labels, int):
        return struct.pack("<If16x", 0, labels) + image
    return struct.pack(f"<If16x{len(labels)}f", len(labels), 0, *labels) + image


def framed(data):
    """Split wherever the magic lies on a boundary of four bytes."""
    pieces, start, at = [], 0, data.find(MAGIC)
    while at >= 0:
        if at % 4 == 0:
            pieces, start = [*pieces, data[start:at]], at + 4
        at = data.find(MAGIC, at + 1)
    pieces.append(data[start:])
    flags = [0] if len(pieces) == 1 else [1, *[2] * (len(pieces) - 2), 3]
    return b"".join(
        MAGIC + struct.pack("<I", flag << 29 | len(piece)) + piece + bytes(-len(piece) % 4)
        for flag, piece in zip(flags, pieces, strict=True)
    )


def write_pack(path, people, *, listed=True):
    """`people` holds each person's encoded images. InsightFace's packs also list where each person's lie."""
    end = 1 + sum(map(len, people))

    def records():
        if listed:
            yield record([end, end + len(people)])
        for person, images in enumerate(people):
            yield from (record(person if listed else [person, 0], image) for image in images)
        start = 1
        for images in people * listed:
            yield record([start, start := start + len(images)])

    with path.open("wb") as pack, path.with_suffix(".idx").open("w") as index:
        for key, data in enumerate(records()):
            index.write(f"{key}\t{pack.tell()}\n")
            pack.write(framed(data))
    return path
