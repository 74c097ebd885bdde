import numpy as np
import png
import pytest
from PIL import Image

import elmsight as es
from elmsight.io.images.filenames import parse_washington
from elmsight.papers import object_protocols as protocols
from elmsight.papers.face_protocols import FaceExperiments, split_per_person
from elmsight.pictures.synthetic import render


@pytest.fixture
def fit_calls(monkeypatch):
    """The training images of each `LDELMFeatures.fit` call."""
    calls, fit = [], es.LDELMFeatures.fit
    monkeypatch.setattr(es.LDELMFeatures, "fit", lambda self, X, y: calls.append(X) or fit(self, X))
    return calls


def test_washington_excludes_test_instances_from_feature_learning_and_resumes(
    turntable, tmp_path, fit_calls
):
    splits = tmp_path / "testinstance_ids.txt"
    splits.write_text(
        "****** trial 1 ******\r\nbox_1\r\nball_2\r\n\r\n****** trial 2 ******\ncan_2\n"
    )
    settings = protocols.Settings(tmp_path / "out", modalities=["rgbd"])
    category, instance = protocols.run_washington(
        turntable, settings, splits, ["category", "instance"]
    )
    first, second, third = (
        [parse_washington(files.name) for files in images] for images in fit_calls
    )
    assert {name[:2] for name in first} == {("box", 2), ("ball", 1), ("can", 1), ("can", 2)}
    assert len({name[:2] for name in second} - {("can", 2)}) == 5
    assert {name[2] for name in third} == {1, 4}
    assert (category.rows[0][1], category.rows[0][3], instance.rows[0][3]) == ("2", "88.3", "93.5")
    assert float(instance.rows[0][2]) > 90
    assert "partial (3 of 51 categories, 6 of 300 instances, 72 of 41,877" in category.to_markdown()
    assert list(protocols.run_washington(turntable, settings, splits, ["category"])) == [category]
    assert len(fit_calls) == 3


def test_each_modality_reads_only_its_channels(turntable, tmp_path, fit_calls):
    settings = protocols.Settings(tmp_path, trial_count=1)
    list(protocols.run_washington(turntable, settings, None, ["category"]))
    modalities = [
        [name for name in ("rgb", "depth", "mask") if getattr(images[0].read(), name) is not None]
        for images in fit_calls
    ]
    assert modalities == [["depth", "mask"], ["rgb"], ["rgb", "depth", "mask"]]


def test_first_official_trial_has_the_published_sizes(data):
    trials = protocols.read_trials(data / "washington-splits/testinstance_ids.txt")
    names = (data / "washington-splits/eval_frames_41877.txt").read_text().split()
    test_count = sum(
        name.rpartition("/")[2].startswith(tuple(f"{o}_" for o in trials[0])) for name in names
    )
    assert (len(trials), test_count) == (10, 7033)


def test_2d3d_splits_follow_the_paper():
    instances = np.repeat([f"big/{i}" for i in range(9)] + [f"small/{i}" for i in range(4)], 36)
    labels = np.char.partition(instances, "/")[:, 0]
    train, test = protocols.split_2d3d(labels, instances, 0)
    assert not set(instances[train]) & set(instances[test])
    assert np.unique(labels[train], return_counts=True)[1].tolist() == [6 * 18, 3 * 18]
    assert np.unique(labels[test], return_counts=True)[1].tolist() == [3 * 18, 18]


def test_2d3d_merges_and_drops_classes(tmp_path, fit_calls):
    for shape_index, name in enumerate(["Fork", "Spoon", "Cup", "Phone"]):
        for instance in range(2):
            (directory := tmp_path / "set" / name / str(instance)).mkdir(parents=True)
            frame = render(shape_index, instance, 0, 45, size=32)
            Image.fromarray(frame.rgb * frame.mask[..., None]).save(directory / "v_color_8UC3.png")
            xyz = np.repeat(1000 * frame.depth, 3, axis=1).astype(np.uint16)
            png.from_array(xyz, "RGB;16").save(directory / "v_xyz_16UC3.png")
    (table,) = protocols.run_2d3d(tmp_path / "set", protocols.Settings(tmp_path, trial_count=1))
    assert "2 of 14 classes, 6 of 156 instances" in table.notes[0]
    assert [row[3] for row in table.rows] == ["91.6", "90.3", "94.0"]
    assert len(fit_calls[0]) == 3 + 1


def test_face_experiments_tabulate_and_plot_their_grids(turntable, tmp_path, monkeypatch):
    suite = FaceExperiments(turntable, tmp_path, split_count=1)
    (stability,) = suite.run_stability()
    assert [row[1].endswith("+- 0.0") for row in stability.rows[2:]] == [True, True]
    X, (train, test) = suite.extract_features(3), split_per_person(suite.labels, 0)
    single = es.ELMClassifier(20, "sigmoid", 1.0, "pca", scale=False).fit(
        X[train], suite.labels[train]
    )
    assert stability.rows[2][1].startswith(f"{100 * single.score(X[test], suite.labels[test]):.1f}")

    # The other grids are too slow to fit, so a stub encodes each config in its scores.
    def encode_config(self, config, split_seed, model_seed):
        method, C, _, rounds, windows = config
        return [(10 * windows + np.log10(C) + len(method)) / 100 + i / 1000 for i in range(rounds)]

    monkeypatch.setattr(FaceExperiments, "score_rounds", encode_config)
    assert suite.run_sensitivity()[1].rows[6][:2] == ["1e1", "40/42 (77/66)"]
    assert suite.run_rounds()[0].rows[2] == ["6", "43.5", "45.5", "47.5", "49.5"]
    assert suite.run_windows()[0].rows[4] == ["7", "74.9", "76.9", "78.9", "80.9"]
    assert len(list(tmp_path.glob("*.png"))) == 4
