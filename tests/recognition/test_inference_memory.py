import weakref

import numpy as np
from threadpoolctl import threadpool_limits

import elmsight as es
from elmsight.io.images.frame_files import FrameFiles


def test_a_thread_holds_one_photo_at_a_time():
    live_frames, live_counts = weakref.WeakSet(), []

    class Photo(FrameFiles):
        def read(self):
            live_frames.add(frame := es.Frame(np.full((2000, 2000, 3), 200, np.uint8)))
            live_counts.append(len(live_frames))
            return frame

    images = [np.full((32, 32, 3), level, np.uint8) for level in (30, 200)]
    model = es.ObjectRecognizer(random_state=0).fit(images, ["dark", "light"])
    with threadpool_limits(1):
        labels = model.predict([Photo(f"{index}.jpg") for index in range(9)])
    assert labels.tolist() == ["light"] * 9
    assert live_counts == [1] * 9
