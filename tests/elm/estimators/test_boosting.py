import numpy as np
import pytest
import references
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification

import elmsight as es

X, y = make_classification(120, 10, n_informative=6, n_classes=4, random_state=0)


@pytest.mark.parametrize(("n_neurons", "alpha"), [(8, 0.1), (200, 30), (200, 1e-4)])
def test_each_round_matches_the_reference(n_neurons, alpha):
    model = es.AdaBoostELMClassifier(8, n_neurons, alpha=alpha, random_state=0).fit(X, y)
    hidden = [member.network.apply(model._scaling(X)) for member in model._members]
    votes, stages = np.zeros((len(y), 4)), list(model.staged_predict(X))
    assert len(stages) == 8
    for i, (error, vote, predicted) in enumerate(references.fit_adaboost(hidden, y, alpha)):
        assert_allclose([model.estimator_errors_[i], model.estimator_weights_[i]], [error, vote])
        votes[np.arange(len(y)), predicted] += vote
        assert_array_equal(stages[i], votes.argmax(1))


def test_an_error_free_deterministic_member_stops_boosting():
    separable = X + 20 * np.eye(4, 10)[y]
    model = es.AdaBoostELMClassifier(n_neurons=5, hidden_init="pca", scale=False).fit(separable, y)
    assert_array_equal(model.estimator_errors_, [0])


def test_members_no_better_than_chance_get_no_vote():
    model = es.AdaBoostELMClassifier(3, 5, alpha=1).fit(np.zeros((8, 2)), [0, 1] * 4)
    assert_array_equal(model.estimator_weights_[1:], 0)
    assert_allclose(model.predict_proba([[0, 0]]).sum(), 1)
