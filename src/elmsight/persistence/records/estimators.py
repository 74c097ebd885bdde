"""The model file's schema for the tabular estimators."""

from typing import TYPE_CHECKING

from elmsight.persistence.schema import (
    Choice,
    Field,
    Items,
    Labels,
    Record,
    Scalar,
    Seed,
    Tensor,
    Type,
)

if TYPE_CHECKING:
    from elmsight.elm.network import Network
    from elmsight.elm.solvers.model import Model

_ACTIVATIONS = "sigmoid or tanh or relu or rbf"
_PRECISIONS = "float32 or float64"
_TASKS = "classes or labels or values"


def _build_parameter_fields(*names: str) -> dict[str, Field]:
    return {name: Field() for name in names} | {"random_state": Seed()}


def _has_consistent_widths(network: "Network") -> bool:
    """Whether each layer's input width equals the output width of the preceding step."""
    output_widths = [len(layer.bias) for layer in network.layers[:-1]]
    input_widths = [layer.weights.shape[0] for layer in network.layers]
    if scaling := network.scaling:
        return input_widths == [scaling.n_outputs, *output_widths]
    return len(input_widths) > 0 and input_widths[1:] == output_widths


def _has_consistent_readout(model: "Model") -> bool:
    """Whether the output weights and any linear path match the network and the outputs."""
    scaling, path = model.network.scaling, model.linear_path
    if path and not (scaling and path.slopes.shape == (len(model.intercept), len(scaling.center))):
        return False
    return len(model.coef) == model.network.n_neurons


_HIDDEN = _build_parameter_fields("n_neurons", "activation", "alpha", "hidden_init", "scale")
_KERNEL = _build_parameter_fields("gamma", "alpha", "n_landmarks", "scale")
_COLUMNS: dict[str, Field] = {
    "n_features": Scalar(int, at="n_features_in_"),
    "feature_names": Labels("features", at="feature_names_in_", optional=True),
}
_FITTED = _COLUMNS | {
    # Null only in a format 1 file that was saved between partial_fit and the next prediction.
    "solution": Record(
        "linear_readout",
        at="_model_cache",
        null=True,
        get=lambda estimator: estimator._get_model(),
        put=lambda model: [model] if model else [],
    ),
    "stream": Record("stream", at="_stream", resumable=True),
}
_CLASSIFIER = _FITTED | {
    "class_weight": Field(),
    "targets": Record("one_hot_targets or multi_label_targets", at="_targets"),
}
_REGRESSOR = _FITTED | {"targets": Record("real_targets", at="_targets")}
_ENCODER = _build_parameter_fields("activation", "alpha") | _COLUMNS
_ENCODER |= {"network": Record("network", at="_network")}
_ROWS: dict[str, Field] = {
    "inputs": Tensor("rows x features", sparse=True, at="X"),
    "targets": Tensor("rows x ...", at="y"),
    "n_outputs": Scalar(int),
    "weights": Tensor("rows", at="weight"),
    "counts": Tensor("rows", at="count"),
}

TYPES: dict[Type, dict[str, Field]] = {
    Type("elm_classifier", "elm.estimators.tabular.ELMClassifier"): _HIDDEN | _CLASSIFIER,
    Type("elm_regressor", "elm.estimators.tabular.ELMRegressor"): _HIDDEN | _REGRESSOR,
    Type("kernel_elm_classifier", "elm.estimators.tabular.KernelELMClassifier"): (
        _KERNEL | _CLASSIFIER
    ),
    Type("kernel_elm_regressor", "elm.estimators.tabular.KernelELMRegressor"): _KERNEL | _REGRESSOR,
    Type(
        "adaboost_elm_classifier",
        "elm.estimators.boosting.AdaBoostELMClassifier",
        lambda boosted: len(boosted._members) == len(boosted.estimator_weights_),
    ): {
        **_build_parameter_fields("n_estimators", "class_weight"),
        **_HIDDEN,
        **_COLUMNS,
        "classes": Labels("classes", at="classes_"),
        "scaling": Record("scaling", at="_scaling"),
        "estimators": Items(Record("linear_readout"), at="_members"),
        "estimator_weights": Tensor("estimators", at="estimator_weights_"),
        "estimator_errors": Tensor("estimators", at="estimator_errors_"),
        "fitted_alpha": Scalar(float, at="alpha_"),
    },
    Type("elm_autoencoder", "elm.estimators.autoencoder.ELMAutoencoder"): (
        {"n_neurons": Field()} | _ENCODER
    ),
    Type("deep_elm", "elm.estimators.autoencoder.DeepELM"): {"layer_sizes": Field()} | _ENCODER,
    Type("linear_readout", "elm.solvers.model.Model", _has_consistent_readout): {
        "network": Record("network"),
        "output_weights": Tensor("neurons x outputs", at="coef"),
        "intercept": Tensor("outputs"),
        **dict.fromkeys(("alpha", "inverse_temperature"), Scalar(float)),
        "linear_path": Record("linear_path", null=True, optional=True),
    },
    Type(
        "linear_path",
        "elm.solvers.model.LinearPath",
        lambda path: len(path.trend) in (0, len(path.slopes)),
    ): {
        "centre": Tensor("features", "f", at="center"),
        "bounds": Tensor("2 x features", "f"),
        "slopes": Tensor("outputs x features", "f"),
        "trend": Tensor("trends x features", "f"),
    },
    Type("network", "elm.network.Network", _has_consistent_widths): {
        "scaling": Record("scaling", null=True),
        "layers": Items(Record("layer")),
        "dtype": Choice(_PRECISIONS),
    },
    Type("scaling", "elm.network.Scaling"): {
        "centre": Tensor("features", at="center"),
        "factor": Tensor("features"),
        "asinh": Scalar(bool),
        "projection": Tensor("features x components", null=True),
        "limits": Tensor("2 x features", null=True, optional=True),
        "dtype": Choice(_PRECISIONS),
    },
    Type(
        "layer",
        "elm.network.Layer",
        lambda layer: (layer.gamma is not None) == (layer.activation == "rbf"),
    ): {
        "weights": Tensor("inputs x neurons", sparse=True),
        "bias": Tensor("neurons"),
        "activation": Choice(_ACTIVATIONS),
        "offset": Tensor("neurons"),
        "gamma": Tensor("neurons", null=True),
        "metrics": Tensor("axes x metrics", null=True, optional=True),
        "axes": Tensor("inputs x axes", null=True, optional=True),
    },
    Type("stream", "elm.streaming.stream.Stream"): {
        "settings": Record("fit_settings", at="trainer"),
        "sample": Record("sample", null=True),
        "pending": Items(Record("rows")),
        "network": Record("network", null=True),
        "sums": Record("sums", null=True),
        "baseline": Record("baseline", null=True),
    },
    Type("sums", "elm.streaming.training.Sums"): {
        "statistics": Record("sufficient_statistics"),
        "unusual": Record("sample", at="rare_rows", null=True),
    },
    Type("baseline", "elm.streaming.stream.Baseline"): {
        "neuron_means": Tensor("neurons"),
        "constant_columns": Tensor("features", "b"),
        "class_shares": Tensor("classes", at="class_priors", null=True),
    },
    Type("fit_settings", "elm.streaming.training.Trainer"): {
        "task": Choice(_TASKS),
        "layer": Record("random_layer_settings or kernel_layer_settings"),
        "alpha": Scalar(float, null=True),
        "dtype": Choice(_PRECISIONS),
    },
    Type("random_layer_settings", "elm.layers.random_layer.RandomLayer"): {
        "n_neurons": Scalar(int, null=True),
        "activation": Choice(_ACTIVATIONS),
        "hidden_init": Choice("random or orthogonal or pca"),
        "scale": Scalar(bool),
        **dict.fromkeys(("seed", "edition"), Scalar(int)),
    },
    Type("kernel_layer_settings", "elm.layers.kernel.KernelLayer"): {
        "n_landmarks": Scalar(int),
        "gamma": Scalar(float, null=True),
        "scale": Scalar(bool),
        "edition": Scalar(int),
    },
    Type("real_targets", "elm.preprocessing.targets.RealTargets"): {"shape": Items(Scalar(int))},
    Type("one_hot_targets", "elm.preprocessing.targets.OneHotTargets"): {
        "classes": Labels("classes")
    },
    Type("multi_label_targets", "elm.preprocessing.targets.MultiLabelTargets"): {
        "n_labels": Scalar(int),
        "dtype": Scalar(str),
    },
    Type("rows", "elm.rows.Rows"): _ROWS,
    Type("sample", "elm.rows.RowSample"): {
        **_ROWS,
        "hashes": Tensor("rows", "u"),
        "complete": Scalar(bool),
        "target_scatter": Tensor("rows", at="scatter"),
        "bounds": Tensor("2 x features"),
    },
    Type("sufficient_statistics", "elm.solvers.statistics.SufficientStatistics"): {
        "gram_strips": Items(Tensor("rows x columns"), at="strips"),
        "cross_products": Tensor("neurons x columns", at="cross"),
        "totals": Tensor("columns"),
        "target_shift": Tensor("outputs", at="shift"),
    },
}
