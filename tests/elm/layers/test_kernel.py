import numpy as np
import pytest
import references
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

import elmsight as es
from elmsight.elm.layers.kernel import compute_nystroem_whitening

X = np.random.default_rng(0).normal(size=(300, 4))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nystroem_whitening_drops_the_null_space_of_duplicate_landmarks(dtype):
    K = rbf_kernel(np.r_[X[:20], X[:5]], gamma=0.5).astype(dtype)
    W = compute_nystroem_whitening(K)
    assert (W.shape, W.dtype) == ((25, 20), dtype)
    assert_allclose(W.T @ K @ W, np.eye(20), atol=1e-4)
    assert_allclose((K @ W) @ (K @ W).T, K, atol=1e-4)


def test_the_landmark_solution_equals_ridge_on_nystroem_features():
    target = np.sin(X[:, :1]) + X[:, 1:2]
    model = es.KernelELMRegressor(0.5, 0.1, n_landmarks=30, scale=False).fit(X, target)
    network = model._get_model().network
    landmarks = network.layers[0].weights.T + network.scaling.center  # 2 gamma is 1
    whitening = compute_nystroem_whitening(rbf_kernel(landmarks, gamma=0.5))
    features = rbf_kernel(X, landmarks, gamma=0.5) @ whitening
    coef, intercept = references.solve_ridge(features, target, np.ones(len(X)), 0.1)
    assert_allclose(model.predict(X), features @ coef + intercept, atol=1e-8)
