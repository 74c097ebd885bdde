import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from elmsight.recognition.grouping.linkage import merge_clusters


@pytest.mark.parametrize("min_similarity", [0.3, 0.5, 0.7])
def test_clusters_equal_scipys_average_linkage(min_similarity):
    rng, indices = np.random.default_rng(0), np.arange(300)
    vectors = normalize(rng.normal(size=(12, 24))[indices % 12] + rng.normal(size=(300, 24)) * 0.8)
    expected = fcluster(linkage(vectors, "average", "cosine"), 1 - min_similarity, "distance")
    labels = merge_clusters(np.float32(vectors), indices, min_similarity, indices, 0)
    assert adjusted_rand_score(expected, labels) == 1


@pytest.mark.parametrize(("penalty", "expected"), [(0.05, [0, 0]), (0.2, [0, 1])])
def test_faces_in_one_photo_need_more_similarity(penalty, expected):
    vectors = np.float32([[1, 0], [0.8, 0.6]])
    assert (
        merge_clusters(vectors, np.arange(2), 0.7, np.zeros(2, int), penalty).tolist() == expected
    )
