"""Predict many files, so that a bad one fails alone."""

from collections.abc import Iterator, Sequence

import numpy as np

from elmsight.compute import thread_pool
from elmsight.compute.progress import track_progress
from elmsight.core.labels import Label
from elmsight.core.region import Detections
from elmsight.io.images.frame_files import FrameFiles
from elmsight.recognition.recognizer import Recognizer
from elmsight.recognition.results import Identity, check_threshold

Ranking = list[tuple[Label, float]]  # the likeliest classes and their probabilities, in order


class Predictions(Detections[Identity]):
    """The identity of an image or its sightings, and a ranking for each."""

    def __init__(
        self, results: Sequence[Identity], rankings: list[Ranking], reason: str | None = None
    ) -> None:
        super().__init__(results, reason)
        self.rankings = rankings


def get_max_side(model: Recognizer, locate: bool) -> int | None:
    """Return the side to which video frames may be shrunk for `model`, or None for full size."""
    components = model._get_components()
    is_scene = locate or model.detector == "dense" or components.dense
    return None if is_scene else components.extractor.max_input_side


def predict_each(
    model: Recognizer,
    files: Sequence[FrameFiles],
    locate: bool,
    threshold: float | None,
    top_count: int = 0,
) -> Iterator[Predictions | Exception]:
    """For each of `files` in order: its identity, its sightings with `locate`, or its error."""
    classes = model.classes_.tolist()

    def rank_classes(probabilities: np.ndarray) -> Ranking:
        top = np.argsort(-probabilities, kind="stable")[:top_count].tolist() if top_count else []
        return [(classes[index], float(probabilities[index])) for index in top]

    def identify_files(batch: Sequence[FrameFiles]) -> Iterator[Predictions]:
        minimum = check_threshold(model.threshold if threshold is None else threshold)
        for row, confidence in zip(*model._predict(model._state, batch, True), strict=True):
            identity = Identity.from_guess(classes[row.argmax()], float(confidence), minimum)
            yield Predictions([identity], [rank_classes(row)])

    def locate_objects(file: FrameFiles) -> Predictions:
        sightings = model._locate_regions(regions := model.find(file), threshold)
        crops = {region.box: region.frame for region in regions}
        rankings: list[Ranking] = [[] for _ in sightings]
        if top_count:
            rows = model.predict_proba([crops[sighting.box] for sighting in sightings])
            rankings = list(map(rank_classes, rows))
        return Predictions(sightings, rankings, sightings.reason)

    def predict_files(batch: Sequence[FrameFiles]) -> list[Predictions | Exception]:
        try:
            return [*(map(locate_objects, batch) if locate else identify_files(batch))]
        except (ValueError, OSError) as error:
            if len(batch) == 1:
                return [error]
            return [result for file in batch for result in predict_files([file])]

    batches = [files[span] for span in thread_pool.split_range(len(files), 1 if locate else 32)]
    results = thread_pool.map_ordered(predict_files, batches)
    for batch_results in track_progress(results, "Predicting", len(batches)):
        yield from batch_results
