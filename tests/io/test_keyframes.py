import numpy as np

import elmsight as es
from elmsight.io.recordings import keyframes

RGB = np.full((48, 64, 3), (200, 200, 190), np.uint8)
RGB[8:28, 8:32] = 200, 30, 30


def get_time(frame):
    return frame.time


def test_keyframes_are_bounded_and_distinct():
    rng = np.random.default_rng(0)
    static = [(RGB + rng.normal(0, 2, RGB.shape)).clip(0, 255) for _ in range(100)]
    moving = [np.roll(RGB, (step // 20 * 4, step * 3), (0, 1)) for step in range(1, 200)]

    def select_times(images):
        frames = (es.Frame(image, time=time) for time, image in enumerate(images))
        return keyframes.select_keyframes(frames, get_time)

    assert select_times([RGB & 0, *static]) == [1]
    times = select_times(static + moving)
    assert len(times) == keyframes.MAX_KEYFRAMES
    assert times == sorted(times)
    assert times[1] >= 100
    assert np.histogram(times[1:], 4, (100, 300))[0].min() >= 5


def test_evaluation_frames_are_evenly_spaced(monkeypatch):
    monkeypatch.setattr(keyframes, "MAX_EVALUATION_FRAMES", 10)
    frames = (es.Frame(RGB, time=time) for time in range(35))
    assert keyframes.select_evenly_spaced(frames, get_time) == list(range(0, 35, 4))


def test_first_frame_is_selected_if_all_are_blank():
    frames = (es.Frame(np.full_like(RGB, 50 * time), time=time) for time in range(3))
    assert keyframes.select_keyframes(frames, get_time) == [0]


def test_selector_compares_frames_with_different_modalities():
    depth = np.full(RGB.shape[:2], 0.7)
    frames = [es.Frame(RGB), es.Frame(depth=depth), es.Frame(RGB, depth)]
    frames += [es.Frame(RGB, depth + offset) for offset in (0.02, 0.04)]
    selector = keyframes.KeyframeSelector(get_time)
    selected = [selector.add_frame(frame, selector.compute_thumbnail(frame)) for frame in frames]
    assert selected == [True, True, True, False, True]
