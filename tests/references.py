"""Slow, obvious float64 transcriptions of the papers. They import nothing from the package."""

import numpy as np
from scipy.special import expit


def solve_ridge(H, T, weight, alpha):
    """Weighted ridge with a free intercept, as one stacked least-squares problem."""
    root = np.sqrt(weight)[:, None]
    A = np.block([[H * root, root], [np.sqrt(alpha) * np.eye(H.shape[1], H.shape[1] + 1)]])
    solution = np.linalg.lstsq(A, np.vstack([T * root, np.zeros((H.shape[1], T.shape[1]))]))[0]
    return solution[:-1], solution[-1]


def fit_adaboost(hidden_outputs, y, alpha):
    """Yield each round's training error, vote and predictions."""
    n, k = len(y), y.max() + 1
    weight = np.full(n, 1 / n)
    for H in hidden_outputs:
        B, b = solve_ridge(H, np.eye(k)[y], n * weight, alpha)
        guess = (H @ B + b).argmax(1)
        error = weight[guess != y].sum()
        vote = max(np.log((1 - max(error, 1e-10)) / max(error, 1e-10)) + np.log(k - 1), 0)
        weight = weight * np.exp(vote * (guess != y))
        weight /= weight.sum()
        yield error, vote, guess


def fit_autoencoder(X, W, b):
    """The output weights, and the reconstruction error that they leave."""
    H = expit(X @ W + b)
    if W.shape[0] == W.shape[1]:
        U, _, Vt = np.linalg.svd(H.T @ X)
        B = U @ Vt
    else:
        B = np.linalg.pinv(H) @ X
    return B, np.mean((H @ B - X) ** 2)


def compute_ldelm_maps(rgb, millimetres, mask):
    depth = millimetres / 1000
    valid = np.argwhere(depth > 0)
    for hole in np.argwhere(depth == 0):
        depth[tuple(hole)] = depth[tuple(valid[((valid - hole) ** 2).sum(1).argmin()])]
    depth = np.clip((depth - np.median(depth[mask])) / 0.3 + 0.5, 0, 1)
    maps = dict(zip(("red", "green", "blue"), np.moveaxis(rgb / 255, 2, 0), strict=True))
    maps |= {"depth": depth, "mask": mask * 1.0}
    for name, plane in (("grey", rgb / 255 @ [0.299, 0.587, 0.114]), ("depth", depth)):
        dy, dx = np.round(np.gradient(plane), 12) + 0.0
        with np.errstate(all="ignore"):
            direction = np.nan_to_num(np.arctan(dy / dx))
        maps |= {f"{name} gradient": np.hypot(dy, dx), f"{name} direction": direction / np.pi + 0.5}
    return maps


def compute_ldelm_features(plane, weights):
    """One map's patches through ``g(X B')`` for each ``B'``, averaged over each quadrant."""
    rows, columns = plane.shape[0] - 8, plane.shape[1] - 8
    H = np.array([plane[y : y + 9, x : x + 9].ravel() for y in range(rows) for x in range(columns)])
    for W in weights:
        H = expit(H @ W.astype(float))
    bands = np.split(H.reshape(rows, columns, -1), [rows // 2])
    quadrants = [part for band in bands for part in np.split(band, [columns // 2], axis=1)]
    return np.concatenate([quadrant.mean((0, 1)) for quadrant in quadrants])
