"""What a server is started with."""

from dataclasses import dataclass, field
from pathlib import Path

from faceproof.errors import MediaError, UsageError
from faceproof.recognition.checks import CheckArgument

DEFAULT_MAX_UPLOAD_MB = 100
TOKEN_VARIABLE, VERIFY_TOKEN_VARIABLE = "FACEPROOF_TOKEN", "FACEPROOF_VERIFY_TOKEN"


@dataclass(frozen=True)
class ServerSettings:
    database: Path
    token: str
    verify_token: str | None = None  # It may only verify and identify.
    photos: Path | None = None  # The page Sort works on this folder.
    data: Path | None = None  # Audits run on this data.
    out: Path = Path("faceproof-serve")  # Groups and reports are written to this folder.
    check: CheckArgument | None = None
    keep_crops: bool = False
    max_upload_bytes: int = DEFAULT_MAX_UPLOAD_MB * 10**6
    samples: dict[str, Path] = field(default_factory=dict)  # The pages offer these photos to someone who has none.

    def __post_init__(self) -> None:
        for variable, token in ((TOKEN_VARIABLE, self.token), (VERIFY_TOKEN_VARIABLE, self.verify_token)):
            if token is not None and not (token.isascii() and token.isprintable() and token.split() == [token]):
                raise UsageError(f"{variable} must be ASCII without spaces, as it is sent in an HTTP header.")
        if self.token == self.verify_token:
            raise UsageError(f"{VERIFY_TOKEN_VARIABLE} must differ from {TOKEN_VARIABLE}, or it could do everything.")
        if self.max_upload_bytes < 1:
            raise UsageError("--max-upload must be above 0.")
        if self.photos and not self.photos.is_dir():
            raise MediaError(f"{self.photos} does not exist, or is no folder.")
        if self.data and not self.data.exists():
            raise MediaError(f"{self.data} does not exist.")
