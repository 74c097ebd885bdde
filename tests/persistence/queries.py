"""What the released models are queries, by the script that recorded their results and by the tests.

The recorded results depend on every line here, so none of it may change its result.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

import elmsight as es


def compute_basic_outputs(model, inputs):
    """The results of a model in fixtures/format-1."""
    if hasattr(model, "n_features_in_"):
        method = next(m for m in ("predict_proba", "transform", "predict") if hasattr(model, m))
        return getattr(model, method)(inputs["X"])
    frames = list(map(es.Frame, inputs["rgb"], inputs["depth"], inputs["mask"]))
    if hasattr(model, "transform"):
        return model.transform(frames)[:, ::20]
    return np.c_[model.predict_proba(frames), [one.confidence for one in model.identify(frames)]]


def make_table(name, n_rows, seed):
    """Rows and targets in the form that the table model called `name` takes."""
    random = np.random.RandomState(seed)  # its stream is frozen, unlike a Generator's
    X = random.random_sample((n_rows, 4))
    y = np.array(["a", "b", "ç"])[X[:, :3].argmax(1)]
    if "regressor" in name:
        y = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]
    elif "multi-label" in name:
        y = (X[:, :3] > 0.5).astype(np.int8)
    elif "numbers" in name:
        y = np.array([-3, 7, 20])[X[:, :3].argmax(1)]
    if "sparse" in name:
        rare = np.zeros((n_rows, 296))
        rare[np.arange(n_rows), random.randint(296, size=n_rows)] = 1
        return sparse.csr_array(np.hstack([X, rare])), y
    if "data-frame" in name:
        return pd.DataFrame(X, columns=["width", "höhe", "depth", "mass"]), pd.Series(y)
    return (X if "float64" in name else X.astype(np.float32)), y


def compute_table_outputs(model, name):
    X, _ = make_table(name, 20, seed=1)
    methods = ("predict", "predict_proba", "decision_function", "transform")
    results = {m: np.asarray(getattr(model, m)(X)) for m in methods if hasattr(model, m)}
    return {method: np.array(result.tolist()) for method, result in results.items()}


def continue_stream(model, name):
    return model.partial_fit(*make_table(name, 50, seed=2))


def _extract_colors(frames):
    bands = [np.array_split(frame.rgb.reshape(-1, 3) / 255, 32) for frame in frames]
    return np.array([np.concatenate([part.mean(0) for part in parts]) for parts in bands])


def get_custom_features(name):
    """What `load` needs beside the model called `name`."""
    return FunctionTransformer(_extract_colors) if "own-features" in name else None


def _enlarge_plane(plane, down, across, grain=0):
    """`plane` with each pixel repeated, plus a fine pattern that shows how it is shrunk again."""
    large = plane.repeat(down, 0).repeat(across, 1)
    if not grain:
        return large
    rows, columns = np.indices(large.shape[:2])
    pattern = (rows * rows + 3 * rows * columns + 2 * columns * columns) % 23 * grain // 22
    grained = large.T + pattern.T * (large.T > 0)
    return grained.T.clip(0, np.iinfo(plane.dtype).max).astype(plane.dtype)


def make_frames(name, inputs):
    """Frames with and without masks and intrinsics, from tiny to large enough to be thinned."""
    queries = []
    for rgb, depth, mask in zip(inputs["rgb"], inputs["depth"], inputs["mask"], strict=True):
        queries += [(rgb, depth, mask, (300, 310, 31, 33)), (rgb, depth, mask, None)]
        queries += [(rgb, depth, None, (300, 310, 31, 33)), (rgb, depth, None, None)]
    steep = np.where(depth > 0, 3 * depth.astype(int) - 1300, 0).astype(np.uint16)
    queries += [(rgb, steep, mask, None), (rgb, steep, None, None)]
    queries += [(rgb, depth, np.zeros_like(mask), None), (rgb, np.zeros_like(depth), mask, None)]
    queries += [(rgb[..., 1] // 8, depth, mask, None), (rgb[5:, :41], depth[5:, :41], None, None)]
    if "faces" not in name:
        queries += [(rgb[::8, ::7], depth[::8, ::7], mask[::8, ::7], None)]
    for down, across in ((5, 7), (10, 9)):
        large = _enlarge_plane(rgb, down, across, 40), _enlarge_plane(depth, down, across, 12)
        queries += [(*large, _enlarge_plane(mask, down, across), (2500, 2500, 200, 200))]
        queries += [(*large, None, None)]
    if "no-depth" in name:
        queries += [(rgb, None, mask, None), (rgb, None, None, None)]
    if "depth-only" in name:
        queries += [(None, depth, mask, None), (None, depth, None, None)]
    return [es.Frame(*parts[:3], intrinsics=parts[3]) for parts in queries]


def make_scenes(name, inputs):
    """Whole images: one of each class that a locating model knows, and one of another."""
    if "faces" in name:
        return list(map(es.Frame, inputs["photos"]))
    return list(map(es.Frame, inputs["scenes rgb"], inputs["scenes depth"]))


def compute_image_outputs(model, images):
    if hasattr(model, "transform"):
        return {"features": model.transform(images)[:, ::37]}
    identities = model.identify(images)
    return {
        "features": model.features_.transform(images)[:, ::37],
        "predict_proba": model.predict_proba(images),
        "confidence": np.array([identity.confidence for identity in identities]),
        "guess": np.array([identity.guess for identity in identities]),
        "unknown": np.array([identity.label is None for identity in identities]),
    }
