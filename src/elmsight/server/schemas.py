"""The request and response bodies of the API, from which its OpenAPI document is generated."""

from typing import Annotated, Literal

from fastapi import Query, UploadFile
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt

from elmsight.core.labels import Label
from elmsight.core.pixels import MAX_PIXELS
from elmsight.evaluation.formatting import RegionFields
from elmsight.server.player import SeekTarget


def format_error(error: Exception) -> str:
    """Return the message as a sentence. A leading file name keeps its case."""
    text = str(error).removesuffix(".")
    return (f"T{text[1:]}" if text.startswith("the ") else text) + "."


def _split_numbers(value: object) -> object:
    """Accept one comma-separated field, or one field per number."""
    return ",".join(map(str, value if isinstance(value, list) else [value])).split(",")


Threshold = Annotated[float, Field(ge=0, le=1)]
_Index = Annotated[int, Field(ge=0, le=MAX_PIXELS)]
Box = Annotated[tuple[_Index, _Index, _Index, _Index], BeforeValidator(_split_numbers)]
Pixel = Annotated[tuple[_Index, _Index], BeforeValidator(_split_numbers)]
Intrinsics = Annotated[tuple[float, float, float, float], BeforeValidator(_split_numbers)]
Camera = Annotated[str, Field(max_length=100, description="An ID for your camera.")]
Revision = Annotated[int | None, Query(description="Refuse the edit unless this is the model's.")]


class _Request(BaseModel):
    # Ignoring a misspelled field would silently give a wrong result.
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class BoxRequest(_Request):
    box: Box | None = Field(None, description="left,top,right,bottom: use only these pixels.")


class ImageRequest(_Request):
    colour: list[UploadFile] = Field([], description="PNG, JPEG or WebP.")
    depth: list[UploadFile] = Field([], description="16-bit PNG, aligned to the color image.")
    depth_unit: float | None = Field(None, description="Meters per depth value. Default: 0.001.")
    intrinsics: Intrinsics | None = Field(None, description="fx,fy,cx,cy in pixels.")


class LocateRequest(ImageRequest):
    threshold: Threshold | None = Field(None, description="Default: the model's.")


class IdentifyRequest(LocateRequest, BoxRequest):
    pass


class SimilarRequest(ImageRequest, BoxRequest):
    count: PositiveInt = 5


class TrackRequest(ImageRequest, BoxRequest):
    camera: Camera = ""


class TeachRequest(ImageRequest, BoxRequest):
    label: str
    locate: bool = Field(False, description="Crop the clearly central region of each image.")
    at: Pixel | None = Field(None, description="x,y: crop the region at this pixel of each image.")
    boxes: list[Box] = Field([], description="One box per image. A new model becomes dense.")


class SourceRequest(BoxRequest):
    camera: Camera = ""
    frame: SeekTarget = Field("due", description="`due` plays in real time, and drops late frames.")
    rate: float = Field(30, ge=1, le=1000, description="Image files per second, for `due`.")


class ForgetRequest(_Request):
    label: str


class RenameRequest(_Request):
    label: str
    new_label: str
    merge: bool = Field(False, description="Allow `new_label` to be another class's.")


class ThresholdRequest(_Request):
    threshold: Threshold


class SamplesRequest(_Request):
    ids: list[str] = Field(min_length=1)


class LabelRequest(_Request):
    label: str | None = Field(description="Null for background.")


class RelabelRequest(SamplesRequest, LabelRequest):
    pass


class RegionRequest(BoxRequest):
    camera: Camera | None = None
    track_id: int | None = Field(None, description="Null for `box`, or the frames' manual box.")


class RecordRequest(RegionRequest):
    label: str
    follow: bool = Field(
        False, description="Follow the object in `box`, or the one that enters the empty scene."
    )
    countdown: float = Field(0, ge=0, le=60, description="Seconds until the first view.")


class Identity(BaseModel, from_attributes=True):
    label: Label | None = Field(description="Null for unknown.")
    confidence: float
    guess: Label | None


class Sighting(RegionFields, Identity):
    """`box` is left, top, right, bottom in pixels. `position` is right, down, forward, and `size`
    is length, width, height, both in meters."""


class TrackedSighting(Sighting):
    track_id: int


class LocateResponse(BaseModel):
    regions: list[Sighting]
    reason: str | None = Field(description="Why there are no regions.")


class RecordingProgress(BaseModel):
    label: str
    track_id: int | None = Field(description="The object's latest track; null for the manual box.")
    box: tuple[int, int, int, int] | None
    in_sight: bool
    countdown: float = Field(description="Seconds until views are added.")
    notice: str | None = Field(description="Why this frame added no view.")
    known_as: list[Label] = Field(description="Other classes that the model takes the views for.")
    lost: str | None = Field(description="Why no more views are added until a region is selected.")
    views: int
    most_views: int


class TrackResponse(BaseModel):
    width: int
    height: int
    regions: list[TrackedSighting] = []
    reason: str | None = Field(default=None, description="Why there are no regions.")
    problem: str | None = Field(default=None, description="Why the model cannot use the frame.")
    framed: bool = Field(default=False, description="The region is a manual box, not a detection.")
    optional_box: bool = Field(
        default=False, description="Only taught objects are detected; a new one needs a box."
    )
    has_empty_scene: bool = False
    recording: RecordingProgress | None = None


class SourceResponse(TrackResponse):
    jpeg: str = Field(description="The image in base64, downscaled if it is large.")
    number: int
    count: int | None = Field(description="The frames counted so far; null for a camera.")
    has_timestamps: bool
    ended: str | None = Field(description="Why the source has no more frames.")


class EmptySceneResponse(BaseModel):
    known_as: list[Label] = Field(description="The classes that the model finds in it.")


class Sample(BaseModel, from_attributes=True):
    id: str
    label: Label | None = Field(description="Null for background.")


class StoredSample(Sample):
    has_image: bool


class SimilarSample(StoredSample):
    similarity: float


class SelectionResponse(BaseModel):
    jpeg: str = Field(description="The region's thumbnail in base64.")
    similar: list[SimilarSample]


class LabelIssue(BaseModel, from_attributes=True):
    sample: Sample
    kind: Literal["label", "duplicate"]
    score: float
    suggested_label: Label | None
    duplicate_of: Sample | None


class Class(BaseModel):
    label: Label
    views: int


class Status(BaseModel):
    name: str
    subject: Literal["object", "face"]
    threshold: float
    classes: list[Class]
    revision: int = Field(description="It rises when the classes or samples change.")
    undo: str | None = Field(description="The edit that /api/undo would revert.")
    redo: str | None
    takes_boxes: bool = Field(description="The model is dense, or becomes so if taught from boxes.")
    image_directory: str | None = Field(description="Null with --no-images.")
    image_notice: str | None = Field(description="Set if images of an earlier model are kept.")
    is_preparing: bool = Field(description="The server is loading, so the first requests are slow.")


class TeachResponse(Status):
    known_as: list[Label] = Field(description="Other people that the model took the faces for.")


class ErrorResponse(BaseModel):
    detail: str
