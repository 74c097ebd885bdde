import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from elmsight.recognition.grouping.clustering import cluster_embeddings


def make_embeddings(sizes, offset=0.0):
    rng, people = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    noise = 0.5 * rng.normal(size=(len(people), 128))
    return rng.normal(size=(len(sizes), 128))[people] + noise + offset, people


@pytest.mark.parametrize("offset", [0, 3])  # different people have a cosine of 0, or of 0.9
@pytest.mark.parametrize("sizes", [[10] * 15, [60, 60], [150, 20, 10], [8, 5] + [1] * 30, [1] * 60])
def test_people_are_recovered_at_any_similarity_scale(sizes, offset):
    embeddings, people = make_embeddings(sizes, offset)
    assert adjusted_rand_score(people, cluster_embeddings(embeddings, np.arange(len(people)))) == 1


def test_a_known_scale_groups_an_album_of_one_person():
    embeddings, _ = make_embeddings([5])
    assert cluster_embeddings(embeddings, np.arange(5), min_cosine=0.45).tolist() == [0] * 5


@pytest.mark.parametrize("count", [0, 1, 2, 4, 5, 6])
def test_a_few_different_people_are_not_merged(count):
    embeddings, _ = make_embeddings([1] * 6)
    assert len(set(cluster_embeddings(embeddings[:count], np.arange(count)))) == count


def test_memory_is_below_that_of_a_distance_matrix():
    embeddings, people = make_embeddings([40] * 250)
    tracemalloc.start()
    labels = cluster_embeddings(embeddings, np.arange(len(people)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert adjusted_rand_score(people, labels) == 1
    assert peak_bytes < 4 * len(people) ** 2
