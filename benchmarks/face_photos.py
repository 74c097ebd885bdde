"""Faces in ordinary photos: detection on `wider`, and recognition and grouping on `lfw`.

Settings were fitted on the development half of `wider`, and on the first 40 people of `lfw`. The
cascade's threshold and one of its cues were chosen with both halves in view.
"""

import json

import cv2
import numpy as np
from sklearn.metrics import adjusted_rand_score, pair_confusion_matrix
from threadpoolctl import threadpool_limits

import elmsight as es
from benchmarks import dlib_faces
from benchmarks.measure import (
    format_duration,
    get_data_path,
    load_frames,
    measure_peak_memory,
    print_heading,
    print_row,
    time_each,
    time_once,
)
from elmsight.compute import thread_pool
from elmsight.core.annotation import compute_iou
from elmsight.core.region import find_most_central
from elmsight.detection.faces.yunet import YUNET
from elmsight.detection.faces.yunet_search import YuNetDetector
from elmsight.evaluation.scoring import evaluate_recognizer
from elmsight.recognition.grouping.clustering import cluster_embeddings

DEVELOPMENT_PEOPLE_COUNT = 40
FEATURES = {"Default": None, "dlib's network": dlib_faces.ALIGNED_FEATURES}


def run():
    yunet = YuNetDetector.from_source(get_data_path("models"))
    evaluate_detection(yunet)
    compare_with_opencv(yunet)
    evaluate_recognition(yunet)
    evaluate_grouping(yunet)
    time_clustering()


def load_wider():
    """Return each photo's pixels, its boxes, and which of them count."""
    photos = []
    for name, faces in sorted(json.loads(get_data_path("wider/boxes.json").read_text()).items()):
        boxes = [[face[edge] for edge in ("left", "top", "right", "bottom")] for face in faces]
        is_counted = np.array([not face.get("ignore") for face in faces])
        photos.append((es.read_frame(get_data_path("wider") / name).rgb, boxes, is_counted))
    return photos


def count_detections(photo, detector, quarter_turns):
    """Return the faces that are found at IoU 0.4, all faces, and the detections on no face."""
    pixels, boxes, is_counted = photo
    for _ in range(quarter_turns):
        width = pixels.shape[1]
        boxes = [(top, width - right, bottom, width - left) for left, top, right, bottom in boxes]
        pixels = np.rot90(pixels)
    matches = compute_iou([face.box for face in es.find_faces(pixels, detector)], boxes) >= 0.4
    return matches.any(0)[is_counted].sum(), is_counted.sum(), np.sum(~matches.any(1))


def evaluate_detection(yunet):
    photos = load_wider()
    print_heading("Recall; false faces", "All of wider", "Development half", "Other half")
    for name, detector, rotations in (("YuNet", yunet, (0, 1, 2)), ("Cascade", "cascade", (0, 1))):
        for turns in rotations:
            counts = np.array([count_detections(photo, detector, turns) for photo in photos])
            totals = (part.sum(0) for part in (counts, counts[::2], counts[1::2]))
            cells = (f"{found / count:.1%}; {false_count}" for found, count, false_count in totals)
            print_row(f"{name}, rotated {90 * turns} degrees" if turns else name, *cells)


def compare_with_opencv(yunet):
    opencv = cv2.FaceDetectorYN.create(
        str(get_data_path("models") / YUNET.filename), "", (1, 1), 0.8
    )

    def detect_with_opencv(bgr):
        opencv.setInputSize(bgr.shape[1::-1])
        faces = opencv.detect(bgr)[1]
        return np.empty((0, 15)) if faces is None else faces

    def detect_with_yunet(frame):
        return es.find_faces(frame, yunet)

    frames = [es.Frame(pixels) for pixels, _, _ in load_wider()]
    bgr_images = [frame.rgb[..., ::-1].copy() for frame in frames]
    errors = []
    for faces, expected in zip(
        map(detect_with_yunet, frames), map(detect_with_opencv, bgr_images), strict=True
    ):
        for row in expected:
            distances = (np.abs(face.landmarks.ravel() - row[4:14]).max() for face in faces)
            errors.append(min(distances, default=np.inf) / row[2])
    print_heading("On wider", "elmsight", "OpenCV's FaceDetectorYN")
    for name, tolerance in (("equal", 1e-4), ("within a tenth of the width", 0.1)):
        print_row(
            f"Faces whose landmarks are {name}", np.sum(np.less(errors, tolerance)), len(errors)
        )
    for name, thread_count in (("one core", 1), ("all cores", cv2.getNumThreads())):
        cv2.setNumThreads(thread_count)
        with threadpool_limits(thread_count):
            seconds = (
                time_each(detect_with_yunet, frames),
                time_each(detect_with_opencv, bgr_images),
            )
        print_row(f"One photo, {name}", *map(format_duration, seconds))
    print_row("One photo by the cascade", format_duration(time_each(es.find_faces, frames)), "")


def evaluate_recognition(yunet):
    frames, people, _ = load_frames("lfw")
    faces = thread_pool.map_ordered(lambda f: find_most_central(es.find_faces(f, yunet), f), frames)
    crops = np.fromiter((face.frame for face in faces), object)
    is_test = np.arange(len(frames)) % 10 >= 5
    print_heading(
        "Ten people, behind YuNet", "Correct accept rate", "Misclassified", "False accept rate"
    )
    for name, features in FEATURES.items():
        results = []
        for seed in range(30):
            gallery = np.random.default_rng(seed).permutation(np.unique(people))[:10]
            train = np.isin(people, gallery) & ~is_test
            model = es.FaceRecognizer(random_state=seed, features=features, detector=yunet)
            model.fit(crops[train], people[train])
            rates = evaluate_recognizer(model, crops[is_test], people[is_test], None).compute_rates(
                0.5
            )
            results.append([rates.correct_accept, rates.misclassified, rates.false_accept])
        print_row(name, *(f"{rate:.1%}" for rate in np.mean(results, axis=0)))


def score_album(frames, people, features, detector):
    """Return the adjusted Rand index, pair precision and grouped fraction of the central faces."""
    labels = -1 - np.arange(len(frames))  # each ungrouped face is its own cluster
    for label, group in enumerate(es.group_faces(frames, features, detector)):
        for index, region in group:
            left, top, right, bottom = region.box
            if left < 125 < right and top < 125 < bottom:
                labels[index] = label
    wrong_pairs, right_pairs = pair_confusion_matrix(people, labels)[:, 1]
    precision = right_pairs / (right_pairs + wrong_pairs)
    return adjusted_rand_score(people, labels), precision, np.mean(labels >= 0)


def evaluate_grouping(yunet):
    frames, people, _ = load_frames("lfw")
    held_out = np.unique(people)[DEVELOPMENT_PEOPLE_COUNT:]
    albums = [
        np.isin(people, np.random.default_rng(s).permutation(held_out)[:15]) for s in range(10)
    ]
    columns = "Adjusted Rand index", "Pairs that are one person", "Faces in a group"
    print_heading("150 photos of 15 held-out people: mean (lowest) of 10", *columns)
    cases = [(f"{name}, YuNet", features, yunet) for name, features in FEATURES.items()]
    for name, *components in [("Default, cascade", None, None), *cases]:
        scores = np.array([score_album(frames[rows], people[rows], *components) for rows in albums])
        print_row(name, *(f"{column.mean():.2f} ({column.min():.2f})" for column in scores.T))


def time_clustering():
    print_heading("20,000 synthetic embeddings", "Time", "Peak memory", "Adjusted Rand index")
    rng = np.random.default_rng(0)
    for people_count, width in ((500, 128), (5, 512)):
        people = rng.integers(people_count, size=20_000)
        embeddings = 0.6 * rng.standard_normal((len(people), width), np.float32)
        embeddings += rng.standard_normal((people_count, width), np.float32)[people]
        with measure_peak_memory() as sizes:
            seconds, labels = time_once(cluster_embeddings, embeddings, np.arange(len(people)))
        cells = format_duration(seconds), f"+{(sizes[1] - sizes[0]) / 1e6:.0f} MB"
        print_row(
            f"{people_count} people, {width} columns",
            *cells,
            f"{adjusted_rand_score(people, labels):.2f}",
        )
