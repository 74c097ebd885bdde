"""A model whose detections are scripted."""

from pathlib import Path

import numpy as np

from elmsight.recognition.results import Identity, Sighting


class ScriptedLocator:
    """`script` maps an image's file name to its candidates, as (guess, confidence, box)."""

    threshold = 0.5

    def __init__(self, classes, script):
        self.classes_, self.script = np.array(classes), script

    def set_params(self, **_):
        return self

    def locate(self, image, threshold):
        return [
            Sighting(**vars(Identity.from_guess(guess, confidence, threshold)), **_get_region(box))
            for guess, confidence, box in self.script.get(Path(image).name, [])
        ]


def _get_region(box):
    return {"box": box, "mask": None, "position": None}
