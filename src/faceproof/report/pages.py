"""Write self-contained HTML pages. Every value is escaped, and a page loads nothing and runs no script."""

import base64
from pathlib import Path

import numpy as np

from faceproof.media.images import encode_image
from faceproof.report import wording
from faceproof.storage.files import atomic_path


def write_page(path: Path, template: Path, *, private: bool, **values: object) -> None:
    """Render a Jinja template with `values`, and write the page atomically.

    The template may extend `base.html` and import `parts.html`. Pass `private` for a page that shows faces, so that
    only its owner can read it.
    """
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = wording.percent
    environment.globals["interval"] = wording.interval
    text = environment.get_template(template.name).render(values)
    with atomic_path(path, private=private) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")


def photo_uri(image: np.ndarray) -> str:
    """Encode an RGB uint8 image as a JPEG data URI, for the `src` of an `<img>`."""
    return "data:image/jpeg;base64," + base64.b64encode(encode_image(image, ".jpg", jpeg_quality=88)).decode()
