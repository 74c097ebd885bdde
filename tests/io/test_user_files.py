"""The inputs of `user-files`, whose generated counterparts are tested beside each reader."""

import numpy as np
import pytest

import elmsight as es

pytest.importorskip("av")


def test_user_files(data):
    root = data / "user-files"

    def read_first(name):
        return next(es.read_frames(root / name))

    reference = read_first("reference.png").rgb.astype(int)
    is_left = np.indices(reference.shape[:2])[1] < 32
    for name in ("icc/adobe-rgb.jpg", "icc/display-p3.png", "bags/semi-planar", "bags/rvl"):
        assert np.abs(read_first(name).rgb - reference).max() <= 2 + ("planar" in name), name
    for name in ("hdr/hlg.mov", "hdr/pq.mov"):
        assert np.abs(read_first(name).rgb - reference).mean() < 4, name
    for name in ("small-depth", "bags/rvl"):
        assert np.allclose(read_first(name).depth, np.where(is_left, 0.7, 0.9)), name
    assert (read_first("alpha.webm").mask == is_left).all()
    assert np.ptp(read_first("interlaced.mts").grey, axis=0).max() < 8
    assert len(list(es.read_frames(root / "animated.gif"))) == 10
    with pytest.raises(ValueError, match="after 24 frames: the file is truncated"):
        list(es.read_frames(root / "truncated.mkv"))
    for name in ("splits", "recycle-bin"):
        assert es.read_folder(root / name)[1].tolist() == ["cup", "tin"]
