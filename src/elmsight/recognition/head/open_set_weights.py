"""The weights of the open-set model, as ``python -m benchmarks.open_set_fit`` prints them."""

from elmsight.recognition.head.open_set_model import Inputs

OBJECTS = Inputs(
    similarity=14.23,
    distance=0.0,
    rivalry=-5.32,
    margin=1.42,
    inverse_class_count=-5.77,
    is_alone=-1.53,
    has_background=0.0,
    match_bias=-5.53,
    remoteness=-7.5,
    has_one_sample=-1.08,
    remoteness_bias=2.62,
)
OTHER_FEATURES = Inputs(
    similarity=8.41,
    distance=0.0,
    rivalry=-2.66,
    margin=1.16,
    inverse_class_count=-0.0,
    is_alone=-0.34,
    has_background=0.0,
    match_bias=-4.72,
    remoteness=-7.41,
    has_one_sample=0.16,
    remoteness_bias=3.63,
)
FACES = Inputs(
    similarity=0.47,
    distance=-14.66,
    rivalry=-1.85,
    margin=2.52,
    inverse_class_count=3.79,
    is_alone=-2.69,
    has_background=0.0,
    match_bias=3.39,
    remoteness=0.0,
    has_one_sample=0.59,
    remoteness_bias=6.95,
)
FACE_NETWORK = Inputs(
    similarity=23.47,
    distance=0.0,
    rivalry=-4.61,
    margin=3.93,
    inverse_class_count=-0.83,
    is_alone=0.66,
    has_background=0.0,
    match_bias=-15.23,
    remoteness=-18.06,
    has_one_sample=-0.09,
    remoteness_bias=3.61,
)
