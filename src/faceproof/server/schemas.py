"""The bodies of requests and answers. Where a command prints the same as JSON, the keys are that command's."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from faceproof.errors import GalleryError
from faceproof.gallery.names import name_key


def _valid_name(name: str) -> str:
    try:
        name_key(name)
    except GalleryError as error:
        raise ValueError(str(error)) from error
    return name


Name = Annotated[str, AfterValidator(_valid_name), Field(description="A person's name, of 1 to 1,000 characters.")]
Box = Annotated[list[float], Field(description="x1, y1, x2, y2, in pixels of the upright picture.")]
Picture = Annotated[str, Field(description="A JPEG file, as a data URL.")]
Veto = Annotated[str | None, Field(description="The reason if the server's --check refused the face.")]


class Error(BaseModel):
    error: str = Field(description="The cause, and what to do about it.")


class Health(BaseModel):
    status: Literal["ok"]


class ModelFacts(BaseModel):
    model: str
    inpainter: str | None
    device: str


class FailedFile(Error):
    path: str


class DetectedFace(BaseModel):
    box: Box
    landmarks: list[list[float]]
    score: float
    quality: float
    time: float | None = Field(default=None, description="In a video, the frame's time in seconds.")


class Detected(BaseModel):
    path: str
    faces: list[DetectedFace]


class Embedded(ModelFacts):
    path: str
    embeddings: list[list[float]] = Field(description="A unit vector for each face, the most prominent first.")
    boxes: list[Box | None]
    coherence: list[float]
    fingerprint: str = Field(description="Only embeddings with the same fingerprint can be compared.")
    failed: list[FailedFile]


class Candidate(BaseModel):
    name: str
    similarity: float
    threshold: float
    match: bool


class IdentifiedFace(BaseModel):
    name: str | None = Field(description="It is null for a stranger.")
    candidates: list[Candidate]
    fpir: float | None
    extrapolated: bool
    inpainted: bool
    veto: Veto
    box: Box | None = None
    landmarks: list[list[float]] | None = None
    score: float | None = None
    time: float | None = Field(default=None, description="In a video, the time of the box in seconds.")
    times: list[tuple[float, float]] | None = Field(
        default=None, description="In a video, each appearance's start and end."
    )
    picture: Picture | None = None


class Identified(BaseModel):
    path: str
    faces: list[IdentifiedFace]


class Side(BaseModel):
    path: str
    box: Box | None
    faces_seen: int
    faces_pooled: int
    left_out: list[FailedFile]
    inpainted: bool
    veto: Veto


class Verdict(ModelFacts):
    match: bool
    similarity: float
    threshold: float
    fmr: float | None
    extrapolated: bool
    evidence: float | None = Field(description="The share of strangers who would score this high.")
    evidence_text: str | None = Field(description="The same as a sentence.")
    inpainted: bool
    veto: Veto
    a: Side
    b: Side


class EnrolledFace(BaseModel):
    id: int
    name: str
    path: str
    box: Box | None
    faces_seen: int
    quality: float
    warning: str | None
    inpainted: bool


class Enrolment(ModelFacts):
    added: list[EnrolledFace]
    skipped: list[str]
    failed: list[FailedFile]


class Person(BaseModel):
    id: int
    name: str
    faces: int


class People(BaseModel):
    people: list[Person]
    total: int = Field(description="The number of people on all pages.")
    offset: int
    limit: int
    model: str | None
    detector: str | None


class StoredFace(BaseModel):
    id: int
    name: str
    path: str
    box: Box | None
    time: float | None
    has_crop: bool


class PersonFaces(BaseModel):
    id: int
    name: str
    faces: list[StoredFace]


class Naming(BaseModel):
    name: Name


class Merging(BaseModel):
    into: int = Field(description="The id of the person who gets the faces.")


class Erased(BaseModel):
    removed: list[str] = Field(description="The person's name, if a person was erased.")
    faces: int


class Doubt(StoredFace):
    own: Candidate | None
    other: Candidate | None
    reason: str


class Doubts(BaseModel):
    doubts: list[Doubt]


class StressStep(BaseModel):
    level: float | None
    words: str
    similarity: float | None = Field(description="It is null if the face was no longer found.")
    threshold: float | None
    match: bool
    picture: Picture


class Stressed(BaseModel):
    unit: str
    breaking_step: int | None = Field(description="The index of the first step that is no match.")
    steps: list[StressStep]


class MatchMap(BaseModel):
    picture: Picture
    losses: list[list[float]] = Field(description="The similarity that is lost if a cell of the picture is hidden.")


class Setup(ModelFacts):
    models: list[str] = Field(description="The values that `model` may have. The first is the gallery's.")
    conditions: list[str]
    samples: list[str]
    photos: str | None = Field(description="The name of the folder that can be sorted.")
    data: str | None = Field(description="The name of the data that audits use.")
    keeps_crops: bool
    max_upload_bytes: int


class JobState(BaseModel):
    state: Literal["idle", "running", "done", "failed", "cancelled"]
    step: str | None = None
    fraction: float | None = Field(default=None, description="How much of that step is done, from 0 to 1.")
    seconds: float = 0
    error: str | None = None


class Group(BaseModel):
    name: str
    faces: int
    crops: list[str]


class Groups(BaseModel):
    job: JobState
    groups: list[Group]
    total: int


class Regrouping(BaseModel):
    name: Name
    crops: list[str] | None = Field(default=None, description="The crops to move. By default all are.")


class AuditRequest(BaseModel):
    quick: bool = True


class Report(BaseModel):
    id: str
    finished: float = Field(description="The time in seconds since 1970.")
    recommendation: list[str]


class Audits(BaseModel):
    job: JobState
    reports: list[Report]
