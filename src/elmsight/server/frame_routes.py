"""The tracking and recording routes. A route's docstring is its description in OpenAPI."""

import base64
import time
from typing import Annotated

from fastapi import APIRouter, File

from elmsight.core.frame import Frame
from elmsight.server import schemas
from elmsight.server.editor import Editor, count_views
from elmsight.server.model_routes import get_status
from elmsight.server.player import Player
from elmsight.server.sample_routes import THUMBNAIL_SIDE_PIXELS, list_similar
from elmsight.server.schemas import Revision
from elmsight.server.session import TrackingSession
from elmsight.server.uploads import decode_frame, encode_preview

_MAX_PREVIEW_SIDE_PIXELS = 1280  # a larger frame is downscaled for the page
_SIMILAR_COUNT = 5


def create_router(editor: Editor, player: Player | None) -> APIRouter:
    router, session = APIRouter(tags=["Tracking"]), TrackingSession(editor)

    @router.post("/track")
    def track_frame(form: Annotated[schemas.TrackRequest, File()]) -> schemas.TrackResponse:
        """Track and classify the regions of a camera's next frame."""
        with session.lock_tracker(form.camera):
            return session.process_frame(decode_frame(form, time.monotonic()), form.box)

    @router.get("/source")
    def has_source() -> bool:
        """Whether the server was started with --source."""
        return player is not None

    @router.post("/source")
    def track_source_frame(body: schemas.SourceRequest) -> schemas.SourceResponse:
        """Track a frame of the server's --source, and return its image too."""
        if player is None:
            raise ValueError("This server has no source; start it with --source.")
        with session.lock_tracker(body.camera):
            player.seek_frame(body.frame, body.rate)
            if body.frame == "first" or isinstance(body.frame, int):
                session.reset_tracks("the source jumped to another frame")
            return schemas.SourceResponse(
                **dict(session.process_frame(player.frame, body.box)),
                jpeg=_encode_base64(player.frame, _MAX_PREVIEW_SIDE_PIXELS),
                number=player.frame_number,
                count=player.frame_count,
                has_timestamps=player.frame.time is not None,
                ended=player.end_reason,
            )

    @router.put("/empty-scene")
    def capture_empty_scene(camera: str | None = None) -> schemas.EmptySceneResponse:
        """Take the latest frame as the empty scene, for this camera's later recordings."""
        return session.capture_empty_scene(camera)

    @router.put("/recording", status_code=204)
    def start_recording(body: schemas.RecordRequest) -> None:
        """Collect views of a region from the frames that are tracked from now on."""
        session.start_recording(body)

    @router.delete("/recording", status_code=204)
    def discard_recording(camera: str | None = None) -> None:
        """End the recording without changing the model."""
        session.discard_recording(camera)

    @router.post("/recording/finish")
    def finish_recording(camera: str | None = None, revision: Revision = None) -> schemas.Status:
        """End the recording, and add its views to the model."""
        session.finish_recording(camera, revision)
        return get_status(editor)

    @router.put("/selection")
    def select_region(body: schemas.RegionRequest) -> schemas.SelectionResponse:
        """Hold the latest view of a region, and list the samples most like it."""
        crop = session.select_region(body).crop
        return schemas.SelectionResponse(
            jpeg=_encode_base64(crop, THUMBNAIL_SIDE_PIXELS),
            similar=list_similar(editor, crop, _SIMILAR_COUNT) if count_views(editor.model) else [],
        )

    @router.post("/selection/teach")
    def teach_selection(
        body: schemas.LabelRequest, camera: str | None = None, revision: Revision = None
    ) -> schemas.Status:
        """Add the held view to a class, or to the background."""
        session.teach_selection(camera, body.label, revision)
        return get_status(editor)

    return router


def _encode_base64(frame: Frame, max_side: int) -> str:
    return base64.b64encode(encode_preview(frame, max_side)).decode()
