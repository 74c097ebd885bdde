import numpy as np
import pytest
import references
from numpy.testing import assert_allclose
from scipy.special import expit

import elmsight as es
from elmsight.compute.device import CPU
from elmsight.elm.estimators.autoencoder import draw_orthogonal_layer, fit_decoder
from elmsight.elm.network import Network

X = np.random.default_rng(0).random((400, 12))


@pytest.mark.parametrize("size", [5, 12, 30])
def test_the_decoder_matches_the_reference(size):
    layer = draw_orthogonal_layer(12, size, "sigmoid", np.random.default_rng(0))
    W = layer.weights
    assert_allclose(W.T @ W if size <= 12 else W @ W.T, np.eye(min(size, 12)), atol=1e-12)
    assert np.linalg.norm(layer.bias) == pytest.approx(1)
    expected, _ = references.fit_autoencoder(X, W, layer.bias)
    assert_allclose(fit_decoder(layer, Network(()), X, 0, CPU), expected, atol=1e-5)


def test_a_deep_elm_equals_its_autoencoders_in_sequence():
    deep, H = es.DeepELM((6, 6, 9), random_state=0).fit(X), X
    assert_allclose(deep.components_[0], es.ELMAutoencoder(6, random_state=0).fit(X).components_)
    assert_allclose(deep.components_[1] @ deep.components_[1].T, np.eye(6), atol=1e-12)
    for B in deep.components_:
        H = expit(H @ B.T)
    assert_allclose(deep.transform(X), H)
