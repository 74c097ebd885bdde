"""The routes that list, compare and edit samples. A route's docstring describes it in OpenAPI."""

import threading
from typing import Annotated

from fastapi import APIRouter, File, HTTPException, Response

from elmsight.core.frame import Frame
from elmsight.persistence.image_directory import get_sample_labels
from elmsight.server import schemas
from elmsight.server.editor import Editor, count_views
from elmsight.server.model_routes import get_status
from elmsight.server.schemas import Revision
from elmsight.server.uploads import crop_box, decode_frame, encode_preview

THUMBNAIL_SIDE_PIXELS = 160


def list_similar(editor: Editor, frame: Frame, count: int) -> list[schemas.SimilarSample]:
    image_ids = editor.images.get_sample_ids()
    return [
        schemas.SimilarSample(
            id=sample.id, label=sample.label, has_image=sample.id in image_ids, similarity=value
        )
        for sample, value in editor.model.find_similar(frame, count)
    ]


def create_router(editor: Editor) -> APIRouter:
    router = APIRouter(tags=["Samples"])
    issues_by_revision: dict[int, list[schemas.LabelIssue]] = {}
    issues_lock = threading.Lock()  # they take seconds, so tabs share one computation

    @router.get("/samples")
    def list_samples() -> list[schemas.StoredSample]:
        """Every sample, in the order in which it was taught."""
        labels, image_ids = get_sample_labels(editor.model), editor.images.get_sample_ids()
        return [
            schemas.StoredSample(id=sample_id, label=label, has_image=sample_id in image_ids)
            for sample_id, label in labels.items()
        ]

    @router.get("/samples/{sample_id}/thumbnail", response_class=Response)
    def get_thumbnail(sample_id: str) -> Response:
        """A small JPEG of a sample that has an image."""
        if (image := editor.images.read_images([sample_id]).get(sample_id)) is None:
            raise HTTPException(404, f"The sample {sample_id!r} has no image.")
        jpeg = encode_preview(image.decode_sample(), THUMBNAIL_SIDE_PIXELS)
        return Response(jpeg, media_type="image/jpeg")

    @router.post("/samples/remove")
    def remove_samples(body: schemas.SamplesRequest, revision: Revision = None) -> schemas.Status:
        """Remove samples and their images. Removing the last class deletes the model file."""
        editor.remove_samples(body.ids, revision)
        return get_status(editor)

    @router.post("/samples/relabel")
    def relabel_samples(body: schemas.RelabelRequest, revision: Revision = None) -> schemas.Status:
        """Move samples to a new or known class."""
        editor.relabel_samples(body.ids, body.label, revision)
        return get_status(editor)

    @router.post("/similar")
    def find_similar(
        form: Annotated[schemas.SimilarRequest, File()],
    ) -> list[schemas.SimilarSample]:
        """The samples most like one image of one object or face, most similar first."""
        return list_similar(editor, crop_box(decode_frame(form), form.box), form.count)

    @router.get("/issues")
    def find_label_issues() -> list[schemas.LabelIssue]:
        """Likely wrong labels and duplicates, most suspect first."""
        with issues_lock:
            model, revision = editor.get_snapshot()
            if revision not in issues_by_revision:
                issues = model.find_label_issues() if count_views(model) else []
                issues_by_revision.clear()
                issues_by_revision[revision] = list(map(schemas.LabelIssue.model_validate, issues))
            return issues_by_revision[revision]

    return router
