from sklearn.utils.estimator_checks import parametrize_with_checks

import elmsight as es


@parametrize_with_checks(
    [
        es.ELMClassifier(),
        es.ELMRegressor(),
        es.ELMClassifier(n_neurons=50, activation="tanh", alpha=0.1),
        es.KernelELMClassifier(),
        es.KernelELMRegressor(),
        es.AdaBoostELMClassifier(),
        es.ELMAutoencoder(),
        es.DeepELM(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
