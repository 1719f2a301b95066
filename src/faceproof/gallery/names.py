"""What a person's name may be, and when two names are the same."""

import unicodedata

from faceproof.errors import GalleryError

_MAX_NAME_LENGTH = 1000


def name_key(name: str) -> str:
    """Return the form in which names are compared. Raises GalleryError for what cannot be a name."""
    if not isinstance(name, str) or not name.strip() or len(name) > _MAX_NAME_LENGTH:
        raise GalleryError(f"A person's name is text of 1 to {_MAX_NAME_LENGTH} characters, not {name!r:.60}.")
    if not name.isprintable() and any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise GalleryError(f"The name {name!r} holds a control character or bytes that are not UTF-8. Rename it.")
    return unicodedata.normalize("NFC", name.strip())
