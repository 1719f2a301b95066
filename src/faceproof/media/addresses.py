"""Tell the address of a stream from a path, and show it without its secrets."""

import re

_ADDRESS = re.compile(r"(?P<scheme>rtsps?|rtmps?|https?|ftp)://?(?P<rest>.*)", re.IGNORECASE | re.DOTALL)


def is_address(text: str) -> bool:
    """Whether the text is a URL. One slash is enough, as `pathlib` drops the second."""
    return _ADDRESS.match(text) is not None


def shown_address(address: str) -> str:
    """Return the scheme, host and port. Cameras take passwords in the user part, in the path and in the query."""
    parts = _ADDRESS.match(address)
    assert parts
    user, _, rest = parts["rest"].rpartition("@")
    may_be_in_query = "/" in user or "?" in user  # The last "@" may then be part of a password.
    return f"{parts['scheme']}://{'…' if may_be_in_query else re.split('[/?#;]', rest)[0]}"


def needs_watch(address: str) -> str:
    """Return the message for an address that was given where a file belongs."""
    return (
        f"{shown_address(address)} is a URL, and only `faceproof watch DB URL` reads from the network. For anything "
        "else, download the file first."
    )
