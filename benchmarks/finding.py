"""Object and face detection, and recognition of the detections, with the default settings."""

import json
from importlib.util import find_spec

import numpy as np
from PIL import Image

import elmsight as es
from benchmarks.measure import (
    format_duration,
    get_data_path,
    load_frames,
    print_heading,
    print_row,
    time_best,
    time_each,
)
from benchmarks.tasks import load_boxes
from elmsight.core.annotation import compute_iou
from elmsight.detection.selection import find_clearly_central, find_region_at

MIN_OSD_OBJECT_PIXELS = 500
LFW_DEVELOPMENT_COUNT = 400  # the images of the first 40 people


def run():
    print_heading("Data set", "Metric", "Result")
    evaluate_osd()
    evaluate_realsense()
    evaluate_boxes("scenes")
    evaluate_boxes("walk")
    evaluate_recognition()
    evaluate_faces()
    print_heading("Workload", "Speed")
    time_object_detection()
    time_face_detection()


def evaluate_osd():
    paths = sorted(get_data_path("osd/frames").glob("*.jpg"))
    for name, subset in (("development half", paths[::2]), ("held-out half", paths[1::2])):
        best_ious, region_count = [], 0
        for path in subset:
            labels = np.asarray(Image.open(get_data_path(f"osd/truth/{path.stem}.png")))
            masks = [region.mask for region in es.find_objects(path)]
            region_count += len(masks)
            for expected in (labels == label for label in np.unique(labels[labels > 0])):
                if expected.sum() >= MIN_OSD_OBJECT_PIXELS:
                    ious = ((expected & mask).sum() / (expected | mask).sum() for mask in masks)
                    best_ious.append(max(ious, default=0))
        at_50, at_75 = (np.array(best_ious) >= threshold for threshold in (0.5, 0.75))
        print_row(
            f"osd, {name}",
            f"Recall of {len(at_50)} objects at IoU 0.5; at 0.75; precision",
            f"{at_50.mean():.1%}; {at_75.mean():.1%}; {at_50.sum() / region_count:.1%}",
        )


def load_realsense():
    """Map each frame's name to the frame and its labeled points."""
    entries = json.loads(get_data_path("realsense/points.json").read_text())
    return {
        name.removesuffix(".jpg"): (
            es.read_frame(get_data_path("realsense") / name, intrinsics=entry["intrinsics"]),
            entry["objects"],
        )
        for name, entry in entries.items()
    }


def evaluate_realsense():
    detected, region_count = [], 0
    for frame, points in load_realsense().values():
        masks = [region.mask for region in es.find_objects(frame)]
        contains = np.array([[mask[p["y"], p["x"]] for p in points] for mask in masks], bool)
        contains = contains.reshape(len(masks), len(points))
        detected += list(contains[contains.sum(axis=1) == 1].any(axis=0))
        region_count += len(masks)
    result = f"{sum(detected)} of {len(detected)}; {region_count / len(detected):.2f}"
    print_row("realsense", "Points alone in a region; regions per object", result)


def match_regions(regions, annotations):
    """Return (region, label) for each annotation that its best region matches at IoU 0.5."""
    return [
        (region, label)
        for label, box in annotations
        for region in sorted(regions, key=lambda region: compute_iou(region.box, box).item())[-1:]
        if compute_iou(region.box, box).item() >= 0.5
    ]


def load_scenes(name):
    return [(es.read_frame(path), annotations) for path, annotations in load_boxes(name).items()]


def evaluate_boxes(name):
    scenes = load_scenes(name)
    matched = sum(len(match_regions(es.find_objects(frame), boxes)) for frame, boxes in scenes)
    total = sum(len(boxes) for _, boxes in scenes)
    print_row(name, "Box recall at IoU 0.5", f"{matched} of {total} ({matched / total:.1%})")


def fit_at_points(frame, points):
    """Fit a model on one sample of each object, selected as by `teach --at`."""
    regions = es.find_objects(frame)
    pairs = [(find_region_at(regions, frame, p["x"], p["y"]), p["name"]) for p in points]
    crops, labels = zip(*((region.frame, label) for region, label in pairs if region), strict=True)
    return es.ObjectRecognizer(random_state=0).fit(crops, labels)


def format_outcomes(pairs):
    """Count the (predicted, expected) pairs that are correct, misclassified and rejected."""
    correct = sum(predicted == expected for predicted, expected in pairs)
    rejected = sum(predicted is None for predicted, _ in pairs)
    return f"{correct}; {len(pairs) - correct - rejected}; {rejected}"


def evaluate_recognition():
    tables, outcomes = load_realsense(), "correct; misclassified; rejected"
    frame, points = tables["table2"]
    sightings = fit_at_points(*tables["table0"]).locate(frame)
    pairs = [
        (next((s.label for s in sightings if s.mask[p["y"], p["x"]]), None), p["name"])
        for p in points
    ]
    print_row("realsense", f"table2, trained on table0: {outcomes}", format_outcomes(pairs))
    scenes = load_scenes("scenes")
    samples = [
        pair
        for frame, annotations in scenes[::2]
        for pair in match_regions(es.find_objects(frame), annotations)
    ]
    model = es.ObjectRecognizer(random_state=0)
    model.fit([region.frame for region, _ in samples], [label for _, label in samples])
    pairs = [
        (sighting.label, label)
        for frame, annotations in scenes[1::2]
        for sighting, label in match_regions(model.locate(frame), annotations)
    ]
    print_row("scenes", f"Trained on every second scene: {outcomes}", format_outcomes(pairs))


def is_subject(face):
    """An lfw subject is centered in the 250-pixel image, and about 110 pixels wide."""
    left, top, right, bottom = face.box
    is_centered = max(abs(left + right - 250), abs(top + bottom - 250)) < 50
    return is_centered and 80 < right - left < 180


def evaluate_faces():
    paths = sorted(get_data_path("lfw").glob("*/*.jpg"))
    images = [Image.open(path).convert("RGB") for path in paths]
    for name, subset in (
        ("first 40 people", images[:LFW_DEVELOPMENT_COUNT]),
        ("39 held-out people", images[LFW_DEVELOPMENT_COUNT:]),
    ):
        recalls = []
        for tilt in (0, 25, -25):
            rotated = (image.rotate(tilt, Image.Resampling.BILINEAR) for image in subset)
            recalls.append(np.mean([any(map(is_subject, es.find_faces(i))) for i in rotated]))
        result = "; ".join(f"{recall:.1%}" for recall in recalls)
        print_row(f"lfw, {name}", "Recall upright; rotated 25 degrees left; right", result)
    faces = [find_clearly_central(es.find_faces(frame), frame) for frame in map(es.Frame, images)]
    correct = np.mean([bool(face) and is_subject(face) for face in faces])
    incorrect = np.mean([bool(face) and not is_subject(face) for face in faces])
    print_row("lfw", "Clearly central: the subject; another box", f"{correct:.1%}; {incorrect:.1%}")
    detected = [bool(es.find_faces(frame)) for frame in load_frames("yale")[0]]
    print_row("yale", "Faces detected", f"{sum(detected)} of {len(detected)}")
    negatives = [*load_frames("grocery/test")[0], *load_frames("office/test")[0]]
    result = f"{sum(len(es.find_faces(frame)) for frame in negatives)} in {len(negatives)} images"
    print_row("grocery and office, test sets", "False positives", result)


def time_object_detection():
    tables = load_realsense()
    model = fit_at_points(*tables["table0"])
    bin_frame = tables.pop("bin0")[0]
    for name, frames in (
        ("scenes, 640 x 480", [frame for frame, _ in load_scenes("scenes")]),
        ("realsense tables, 640 x 480", [frame for frame, _ in tables.values()]),
        ("realsense bin, 1280 x 720", [bin_frame] * 5),
    ):
        detection_seconds = time_each(es.find_objects, frames)
        print_row(
            f"{name}: detection; frames per second with recognition",
            f"{format_duration(detection_seconds)}; {1 / time_each(model.locate, frames):.0f}",
        )


def time_face_detection():
    """Both detectors use one core."""
    mosaic = Image.new("RGB", (640, 480))
    for index, path in enumerate(sorted(get_data_path("lfw").glob("*/01.jpg"))[-6:]):
        mosaic.paste(Image.open(path).resize((213, 213)), (index % 3 * 213, 27 + index // 3 * 213))
    gray = np.array(mosaic.convert("L"))
    seconds = time_best(es.find_faces, gray, repeats=10)
    result = f"{len(es.find_faces(gray))}; {format_duration(seconds)}"
    print_row("Six faces in 640 x 480: detections; time", result)
    if find_spec("dlib"):
        import dlib

        detector = dlib.get_frontal_face_detector()
        dlib_seconds = time_best(detector, gray, 1, repeats=10)
        timing = f"{format_duration(dlib_seconds)}, {dlib_seconds / seconds:.1f}x ours"
        result = f"{len(detector(gray, 1))}; {timing}"
        print_row("The same by dlib's HOG with one upsampling", result)
