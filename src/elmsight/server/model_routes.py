"""The inference and editing routes. A route's docstring is its description in OpenAPI."""

from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, File

from elmsight.core.frame import Box, Frame
from elmsight.core.labels import Label
from elmsight.io.reading import to_frame
from elmsight.recognition.faces import FaceRecognizer
from elmsight.recognition.recognizer import Recognizer
from elmsight.server import schemas
from elmsight.server.editor import Editor, count_views
from elmsight.server.schemas import Revision
from elmsight.server.training_batch import TrainingBatch, View, is_dense, takes_scenes
from elmsight.server.uploads import crop_box, decode_frame, decode_frames


def get_status(editor: Editor) -> schemas.Status:
    model, revision = editor.get_snapshot()
    return schemas.Status(
        name=editor.file_name,
        subject="face" if isinstance(model, FaceRecognizer) else "object",
        threshold=model.threshold,
        classes=[schemas.Class(label=label, views=n) for label, n in count_views(model).items()],
        revision=revision,
        undo=editor.describe_step("undo"),
        redo=editor.describe_step("redo"),
        takes_boxes=takes_scenes(model),
        image_directory=str(editor.images.path) if editor.keeps_images else None,
        image_notice=editor.image_notice,
        is_preparing=editor.is_preparing,
    )


def create_router(editor: Editor) -> APIRouter:
    router = APIRouter(tags=["Model"])

    @router.get("/model")
    def get_model(tasks: BackgroundTasks) -> schemas.Status:
        """The model as last saved, by this server or by another program."""
        tasks.add_task(editor.reconcile_images)  # after the response, since it takes the file lock
        return get_status(editor)

    @router.get("/classes")
    def list_classes() -> list[schemas.Class]:
        """Each class, with its number of stored views."""
        return get_status(editor).classes

    @router.post("/identify")
    def identify_image(form: Annotated[schemas.IdentifyRequest, File()]) -> schemas.Identity:
        """Classify one image of one object or face."""
        frame = crop_box(decode_frame(form), form.box)
        return schemas.Identity.model_validate(editor.model.identify([frame], form.threshold)[0])

    @router.post("/locate")
    def locate_regions(form: Annotated[schemas.LocateRequest, File()]) -> schemas.LocateResponse:
        """Detect and classify every object in a scene with depth, or every face in a photo."""
        sightings = editor.model.locate(decode_frame(form), form.threshold)
        regions = list(map(schemas.Sighting.model_validate, sightings))
        return schemas.LocateResponse(regions=regions, reason=sightings.reason)

    @router.post("/teach")
    def teach_class(
        form: Annotated[schemas.TeachRequest, File()], revision: Revision = None
    ) -> schemas.TeachResponse:
        """Add a class, or more views of one. Repeat `colour` and `depth` for each image."""
        model, locate = editor.model, form.locate or form.at is not None
        if sum(map(bool, [form.box, form.boxes, locate])) > 1:
            raise ValueError("Send only one of `box`, `boxes`, and `locate` or `at`.")
        views = _crop_views(decode_frames(form), form, model)
        if locate or (count_views(model) and model.locates_):
            crops = model.cut_out([view.crop for view in views], form.at or "clearly central")
            if errors := crops.empty + crops.unclear:
                raise ValueError(" ".join([*errors, "The model is unchanged."]))
            views = [View(to_frame(crop)) for crop in crops.frames]
        batch, known_as = TrainingBatch(form.label, views, locate=locate), set[Label]()
        if isinstance(model, FaceRecognizer) and count_views(model):
            results = model.identify([view.crop for view in views])
            known_as = {each.label for each in results if each.label is not None}
            known_as -= {batch.resolve_label(model)}
        editor.teach(batch, revision)
        return schemas.TeachResponse(**dict(get_status(editor)), known_as=sorted(known_as, key=str))

    @router.post("/forget")
    def forget_class(body: schemas.ForgetRequest, revision: Revision = None) -> schemas.Status:
        """Remove a class. Removing the last one deletes the model file."""
        editor.forget(body.label, revision)
        return get_status(editor)

    @router.post("/rename")
    def rename_class(body: schemas.RenameRequest, revision: Revision = None) -> schemas.Status:
        """Give a class a label that no other class has, or merge it into another class."""
        editor.rename(body.label, body.new_label, body.merge, revision)
        return get_status(editor)

    @router.post("/undo")
    def undo_edit(revision: Revision = None) -> schemas.Status:
        """Revert the last edit of classes or samples."""
        editor.restore_step("undo", revision)
        return get_status(editor)

    @router.post("/redo")
    def redo_edit(revision: Revision = None) -> schemas.Status:
        """Repeat the last edit that was undone."""
        editor.restore_step("redo", revision)
        return get_status(editor)

    @router.put("/threshold")
    def set_threshold(body: schemas.ThresholdRequest, revision: Revision = None) -> schemas.Status:
        """Set the minimum confidence at which a prediction is accepted."""
        editor.set_threshold(body.threshold, revision)
        return get_status(editor)

    return router


def _crop_views(frames: list[Frame], form: schemas.TeachRequest, model: Recognizer) -> list[View]:
    if form.boxes and len(form.boxes) != len(frames):
        raise ValueError(f"Got {len(frames)} images and {len(form.boxes)} `boxes`; send one each.")
    boxes: list[Box | None] = [*form.boxes] or [form.box] * len(frames)
    has_scenes = bool(form.boxes or (form.box and is_dense(model)))
    return [
        View(crop_box(frame, box), frame if has_scenes else None, box)
        for frame, box in zip(frames, boxes, strict=True)
    ]
