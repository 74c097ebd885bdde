"""Score every sample by a kernel ridge regression that has seen neither it nor its near copies.

With the hat matrix ``H = Z Z'`` and the fitted scores ``H Y``, leaving out a cluster ``G`` gives

    Y[G] - inv(I - H[G, G]) (Y - H Y)[G]

so one solve serves all clusters. The head's own held-out scores would not do: they cover a subset
of the samples, are not saved, and come from folds that can part a sample from its copy.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from elmsight.compute import thread_pool
from elmsight.elm.layers.kernel import compute_nystroem_whitening
from elmsight.elm.network import Layer
from elmsight.recognition.review.feature_space import FeatureSpace

GAMMA, ALPHA = 0.5, 0.1  # the kernel's, in units of the mean squared distance; the penalty


@dataclass(frozen=True)
class HeldOutRidge:
    """The held-out scores ``corrections Z coef + (I - corrections) targets``.

    Attributes
    ----------
    Z : array of shape (n_samples, n_landmarks)
        The Nystroem features, whitened by the regularized Gram matrix.
    coef : array of shape (n_landmarks, n_classes)
    targets : sparse one-hot array of shape (n_samples, n_classes)
    corrections : sparse array of shape (n_samples, n_samples)
        ``inv(I - H[G, G])`` for each cluster.
    """

    Z: np.ndarray
    coef: np.ndarray
    targets: sparse.csr_array
    corrections: sparse.csr_array

    @classmethod
    def fit(cls, space: FeatureSpace, clusters: list[np.ndarray]) -> Self:
        """Solve the regression. `clusters` partition the sample indices."""
        landmarks, n_samples = space.get_vectors(space.landmarks), len(space)
        layer = Layer.from_centers(landmarks, GAMMA)
        whitening = compute_nystroem_whitening(layer(landmarks))
        Z = space.map_spans(lambda span: layer(space.get_vectors(span)) @ whitening)
        gram = (Z.T @ Z).astype(float) + ALPHA * np.eye(Z.shape[1])
        inverse_root = np.linalg.inv(np.linalg.cholesky(gram)).T.astype(np.float32)
        for span in thread_pool.split_range(n_samples, 4096):
            Z[span] = Z[span] @ inverse_root
        targets = sparse.csr_array((np.ones(n_samples, np.float32), (range(n_samples), space.y)))
        inverses = [np.linalg.inv(np.eye(len(each)) - Z[each] @ Z[each].T) for each in clusters]
        positions = np.argsort(np.concatenate(clusters))
        corrections = sparse.csr_array(sparse.block_diag(inverses, dtype=np.float32))
        return cls(Z, (targets.T @ Z).T, targets, corrections[positions][:, positions])

    def compute_scores(self, indices: np.ndarray | slice) -> np.ndarray:
        """Return the held-out scores of some samples, of shape (n_indices, n_classes)."""
        corrections = self.corrections[indices]
        own_terms = self.targets[indices] - corrections @ self.targets
        return corrections @ self.Z @ self.coef + own_terms.toarray()
