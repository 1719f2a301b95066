"""The paths of a portrait and of fonts that come with Matplotlib, and so are the same on every machine."""

from pathlib import Path


def sample_portrait() -> Path:
    """Return the path of the public-domain portrait of Grace Hopper."""
    return _data_folder() / "sample_data" / "grace_hopper.jpg"


def font_file(name: str = "DejaVuSans") -> Path:
    return _data_folder() / "fonts" / "ttf" / f"{name}.ttf"


def _data_folder() -> Path:
    import matplotlib

    return Path(matplotlib.get_data_path())
