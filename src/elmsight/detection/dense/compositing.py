"""Data augmentation for detection: render a taught object in new poses, lights and backgrounds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from PIL import Image

from elmsight.compute.jit import kernel
from elmsight.core.annotation import compute_iou
from elmsight.core.frame import Frame
from elmsight.detection.dense.backgrounds import generate_backgrounds
from elmsight.detection.dense.windows import clip_boxes

_CROP_SIDE = 100  # pixels; the size at which an object is rendered for the recognizer's head
_MAX_CANVAS_SIDE = 640  # pixels; bounds the canvas of a very elongated object
_MIN_MASK_PIXELS = 4


class ObjectFrame(Frame):
    """The crop of a taught object, with the scene that it is in, if any.

    Attributes
    ----------
    scene : Pillow image
        The crop itself, for a cut-out.
    box : array of shape (4,)
        The crop's position in `scene`.
    other_boxes : array of shape (n, 4), or None for a cut-out
    foreground : boolean array, or None
        The mask. It may depend on other scenes, so unlike `mask` it is no part of the sample's ID.
    """

    foreground: np.ndarray | None
    scene: Image.Image
    box: np.ndarray
    other_boxes: np.ndarray | None

    @property
    def side(self) -> float:
        return math.sqrt(self.shape[0] * self.shape[1])


class Canvas(NamedTuple):
    image: Image.Image
    box: np.ndarray
    other_boxes: np.ndarray
    mask: Image.Image  # of the object


@dataclass(frozen=True)
class CompositeAugmenter:
    """An `Augmenter` of `ObjectFrame` objects, whose variants are slightly inexact crops.

    Attributes
    ----------
    rotation : float
        In degrees, either way. It is halved without a mask, since the box then cannot follow.
    exposure, white_balance, saturation : float
        Logarithms of the largest factors.
    shading : float
        The largest relative change in brightness across the object.
    """

    seed: int
    count: int = 10
    rotation: float = 15
    exposure: float = 0.4
    white_balance: float = 0.08
    saturation: float = 0.35
    shading: float = 0.25
    preserves_masks = False  # a detected box has none

    def augment_frame(self, frame: Frame, rng: np.random.Generator) -> Iterator[Frame]:
        frame = cast(ObjectFrame, frame)
        sides = np.minimum(frame.side * rng.uniform(0.6, 1.35, self.count), _CROP_SIDE)
        for canvas in self.render_canvases(frame, sides, 1.5, rng):
            box = perturb_box(canvas, np.array([0.1]), rng)[0]
            yield Frame(np.asarray(canvas.image.crop(box.tolist())), name=frame.name)

    def render_canvases(
        self, frame: ObjectFrame, sides: np.ndarray, context: float, rng: np.random.Generator
    ) -> Iterator[Canvas]:
        """Render the object once at each of `sides`, on canvases `context` times its size."""
        pixels, alpha, boxes = _prepare_source(frame, sides.max())
        size, center = boxes[0, 2:] - boxes[0, :2], (boxes[0, :2] + boxes[0, 2:]) / 2
        source_mask = Image.fromarray(alpha)
        outline = np.argwhere(alpha > 127)[:, ::-1] + 0.5
        has_mask = frame.foreground is not None and len(outline) >= _MIN_MASK_PIXELS
        for side in sides:
            zoom = side / math.sqrt(size.prod()) * np.exp(rng.uniform(-0.12, 0.12, 2))
            angle = math.radians(self.rotation * rng.uniform(-1, 1) * (1 if has_mask else 0.5))
            canvas_size = (size * zoom * context).clip(16, _MAX_CANVAS_SIDE).astype(int)
            cos, sin, flip = math.cos(angle), math.sin(angle), -1 if rng.random() < 0.4 else 1
            to_source = np.array([[cos, -sin], [sin, cos]]) / zoom * (flip, 1)
            shift, to_canvas = center - to_source @ canvas_size / 2, np.linalg.inv(to_source).T
            box = np.r_[canvas_size - size * zoom, canvas_size + size * zoom] / 2
            if has_mask:
                points = ((outline - shift) @ to_canvas).T.copy()
                box = np.r_[points.min(1) - 0.5, points.max(1) + 0.5]
            # A third each: in place, elsewhere in its own scene, and on a synthetic background.
            mode = 2 if frame.other_boxes is None else rng.integers(3)
            extent = canvas_size * frame.side / side
            image = np.array(self._draw_background(frame, canvas_size, extent * (mode == 1), rng))
            opacity = np.full_like(alpha, 255) if mode == 0 else alpha
            shading = rng.uniform(-1, 1, 2) * self.shading * context / canvas_size
            warp = np.c_[to_source, shift]
            _paste_object(pixels, opacity, warp, self._draw_light(rng), shading, image)
            mask = source_mask.transform(
                canvas_size.tolist(), Image.Transform.AFFINE, warp.ravel().tolist()
            )
            others = (boxes[1 : None if mode == 0 else 1].reshape(-1, 2, 2) - shift) @ to_canvas
            other_boxes = np.hstack([others.min(1), others.max(1)])
            yield Canvas(Image.fromarray(image), box, other_boxes, mask)

    def _draw_light(self, rng: np.random.Generator) -> np.ndarray:
        """A color matrix. Taught views are mostly well lit, so it darkens and fades more often."""
        saturation = math.exp(self.saturation * rng.uniform(-1, 0.5))
        gains = self.exposure * rng.uniform(-1, 0.7) + self.white_balance * rng.uniform(
            -1, 1, (3, 1)
        )
        return np.exp(gains) * (saturation * np.eye(3) + (1 - saturation) / 3)

    def _draw_background(
        self, frame: ObjectFrame, size: np.ndarray, extent: np.ndarray, rng: np.random.Generator
    ) -> Image.Image:
        """An empty part of the scene of about `extent`, if that is not zero and one is found."""
        source, candidates = frame.scene, np.empty((0, 4))
        if extent.all():
            sizes = np.minimum(extent * rng.uniform(0.4, 1.2, (8, 1)), source.size)
            candidates = sample_boxes(sizes, source.size, rng)
            objects = np.vstack([frame.box, cast(np.ndarray, frame.other_boxes)])
            candidates = candidates[~compute_iou(candidates, objects).any(1)]
        if not len(candidates):
            source = (backgrounds := generate_backgrounds(self.seed))[
                rng.integers(len(backgrounds))
            ]
            candidates = sample_boxes(size[None] / max(size.max() / 128, 1), source.size, rng)
        box = candidates[0].clip(0, source.size * 2).tolist()
        return source.resize(size.tolist(), Image.Resampling.BILINEAR, box, reducing_gap=2)


def sample_boxes(sizes: np.ndarray, size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Return boxes of `sizes` at uniformly random positions in an image of `size`."""
    top_left = rng.random(sizes.shape) * (size - sizes)
    return np.hstack([top_left, top_left + sizes])


def perturb_box(canvas: Canvas, spreads: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return one random box per spread: the object's own at 0, and often a part or a miss at 1."""
    spreads, size = spreads[:, None], canvas.box[2:] - canvas.box[:2]
    scales = rng.normal(-0.1, 0.8, spreads.shape) + rng.normal(0, 0.55, (len(spreads), 2))
    half_sizes = size * np.exp(spreads * scales).clip(0.2, 2.2) / 2
    shifts = size * (spreads * rng.normal(0, 0.6, (len(spreads), 2))).clip(-0.7, 0.7)
    centers = canvas.box[:2] + size / 2 + shifts
    return clip_boxes(np.hstack([centers - half_sizes, centers + half_sizes]), canvas.image.size)


def _prepare_source(frame: ObjectFrame, side: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The object's surroundings, shrunk so that it is at most `side`; its opacity; all boxes."""
    size = np.tile(frame.box[2:] - frame.box[:2], 2)
    area = (frame.box + size * (-1, -1, 1, 1)).clip(0, frame.scene.size * 2)
    shape = np.rint((area[2:] - area[:2]) * min(side / frame.side, 1)).clip(2).astype(int).tolist()
    pixels = frame.scene.resize(shape, Image.Resampling.BILINEAR, area.tolist(), reducing_gap=2)
    boxes = np.vstack([frame.box, *([] if frame.other_boxes is None else frame.other_boxes)])
    boxes = (boxes - np.tile(area[:2], 2)) * np.tile(shape / (area[2:] - area[:2]), 2)
    left, top, right, bottom = np.rint(boxes[0]).astype(int).tolist()
    mask = np.ones((1, 1), bool) if frame.foreground is None else frame.foreground
    mask_size = max(right - left, 1), max(bottom - top, 1)
    alpha = Image.new("L", shape)
    alpha.paste(
        Image.fromarray(mask).convert("L").resize(mask_size, Image.Resampling.BILINEAR), (left, top)
    )
    return np.array(pixels), np.array(alpha), boxes


@kernel
def _paste_object(
    pixels: np.ndarray,
    alpha: np.ndarray,
    warp: np.ndarray,
    light: np.ndarray,
    shading: np.ndarray,
    out: np.ndarray,
) -> None:
    """Blend `pixels` over `out`, where `warp` maps a position in `out` to one in `pixels`."""
    height, width = alpha.shape
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            u = warp[0, 0] * (x + 0.5) + warp[0, 1] * (y + 0.5) + warp[0, 2]
            v = warp[1, 0] * (x + 0.5) + warp[1, 1] * (y + 0.5) + warp[1, 2]
            if not (0 <= u <= width and 0 <= v <= height):
                continue
            u, v = min(max(u - 0.5, 0), width - 1.001), min(max(v - 0.5, 0), height - 1.001)
            i, j = np.uint32(v), np.uint32(u)
            opacity = red = green = blue = 0.0
            for k in range(4):
                row, column = np.uint32(i + k // 2), np.uint32(j + k % 2)
                if alpha[row, column]:
                    weight = (1 - abs(v - row)) * (1 - abs(u - column)) * alpha[row, column] / 255
                    opacity += weight
                    red += weight * pixels[row, column, 0]
                    green += weight * pixels[row, column, 1]
                    blue += weight * pixels[row, column, 2]
            if opacity:
                gain = 1 + shading[0] * (x - out.shape[1] / 2) + shading[1] * (y - out.shape[0] / 2)
                for c in range(3):
                    level = gain * (light[c, 0] * red + light[c, 1] * green + light[c, 2] * blue)
                    level = min(max(level, 0), 255 * opacity)
                    out[y, x, c] = level + (1 - opacity) * out[y, x, c] + 0.5
