"""`find_label_issues` after 12 training labels are flipped and 9 near copies are added.

Three copies each are re-encoded as JPEG at quality 60, resized to 60%, and cropped by 3% on each
side. No groups are given. The figures are means over the seeds, with the worst seed in parentheses.
"""

import io

import numpy as np
from PIL import Image

import elmsight as es
from benchmarks import tasks
from benchmarks.measure import load_frames, print_heading, print_row
from elmsight.recognition.samples import compute_sample_id, format_sample_id

SEEDS = range(5)
FLIP_COUNT, COPY_COUNT, TOP_COUNT = 12, 9, 20


def make_near_copy(frame, kind):
    image = Image.fromarray(frame.rgb)
    width, height = image.size
    if kind == 0:
        image.save(buffer := io.BytesIO(), "JPEG", quality=60)
        image = Image.open(buffer)
    elif kind == 1:
        image = image.resize((round(0.6 * width), round(0.6 * height)), Image.LANCZOS)
    else:
        image = image.crop((0.03 * width, 0.03 * height, 0.97 * width, 0.97 * height))
    return es.Frame(np.asarray(image))


def load_color_frames(name):
    """Return the training frames of `name` without depth or masks, and their labels."""
    if name == "orl":
        frames, labels, _ = load_frames(name)
    else:
        frames, labels = tasks.load_task(name)[0][:2]
    return [es.Frame(frame.rgb) for frame in frames], labels


def corrupt_training_set(frames, labels, seed):
    """Return the frames and labels, the flipped indices, and the (original, copy) index pairs."""
    rng, classes, labels = np.random.default_rng(seed), np.unique(labels), labels.copy()
    chosen = rng.permutation(len(frames))[: FLIP_COUNT + COPY_COUNT]
    flipped, originals = chosen[:FLIP_COUNT], chosen[FLIP_COUNT:]
    for index in flipped:
        labels[index] = rng.choice(classes[classes != labels[index]])
    copies = [make_near_copy(frames[index], kind % 3) for kind, index in enumerate(originals)]
    pairs = list(zip(originals, range(len(frames), len(frames) + COPY_COUNT), strict=True))
    return frames + copies, np.r_[labels, labels[originals]], flipped, pairs


def count_issues(model, frames, labels, seed):
    """Return the numbers of flips in the top, flips listed, copies found, and false reports."""
    frames, labels, flipped, pairs = corrupt_training_set(frames, labels, seed)
    issues = model.set_params(random_state=seed).fit(frames, labels).find_label_issues()
    ids = [format_sample_id(compute_sample_id(frame)) for frame in frames]
    flips, copies = {ids[index] for index in flipped}, [{ids[a], ids[b]} for a, b in pairs]
    is_flip = [issue.sample.id in flips for issue in issues if issue.kind == "label"]
    is_copy = [{i.sample.id, i.duplicate_of.id} in copies for i in issues if i.kind == "duplicate"]
    top_count = sum(is_flip[:TOP_COUNT])
    return top_count, sum(is_flip), sum(is_copy), is_flip.count(False), is_copy.count(False)


def print_counts(name, features=None):
    frames, labels = load_color_frames(name)
    model = (es.FaceRecognizer if name == "orl" else es.ObjectRecognizer)(features=features)
    counts = np.array([count_issues(model, frames, labels, seed) for seed in SEEDS])
    worst = np.r_[counts[:, :3].min(0), counts[:, 3:].max(0)]
    cells = (f"{mean:.1f} ({each})" for mean, each in zip(counts.mean(0), worst, strict=True))
    print_row(f"{name}, {len(frames)} images", features or "default", *cells)


def run():
    columns = f"Flips in the first {TOP_COUNT}", "Flips listed", "Copies found"
    print_heading("Data set", "Features", *columns, "Other label issues", "Other duplicates")
    print_counts("grocery", "mobilenet")
    for name in ("grocery", "office", "hands", "orl"):
        print_counts(name)
