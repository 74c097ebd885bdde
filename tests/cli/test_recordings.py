import pytest
from recordings import COLOR_TOPIC, make_image_message, write_bag, write_rgbd_bag, write_video
from scenes import TABLE, Block, render_blocks

import elmsight as es
from elmsight.pictures.synthetic import render


def render_turntable(shape_index, elevation, count=12):
    return [
        render(shape_index, 0, 360 * n / count + elevation, elevation, 64) for n in range(count)
    ]


def write_turntable_video(path, shape_index, elevation):
    return write_video(path, [frame.rgb for frame in render_turntable(shape_index, elevation)])


def test_commands_accept_videos(run, tmp_path):
    model = tmp_path / "model.elm"
    for shape_index, name in enumerate(("box", "ball", "can")):
        write_turntable_video(
            tmp_path / ("more" if name == "can" else "train") / name / "a.mp4", shape_index, 30
        )
        write_turntable_video(tmp_path / "test" / name / "b.mp4", shape_index, 35)
    assert "Learned 2 classes" in run("train", tmp_path / "train", "-o", model).err
    run("teach", model, "can", tmp_path / "more/can/a.mp4")
    (bad := tmp_path / "bad.mp4").write_text("not a video")
    query_path = tmp_path / "test/can/b.mp4"
    result = run("predict", model, bad, query_path, "--json", status=1)
    assert "bad.mp4" in result.err
    assert [(record["path"], record["time"], record["guess"]) for record in result.records] == [
        (str(query_path), number / 10, "can") for number in range(12)
    ]
    assert (
        run("predict", model, query_path)
        .out.splitlines()[1]
        .startswith(f"{query_path} at 0.100 s\t")
    )
    (scores,) = run("evaluate", model, tmp_path / "test", "--json").records
    assert (scores["pictures"], scores["accuracy"]) == (36, 1)
    assert run("find", query_path, status=1).err.count("\n") == 1  # one error for all frames


@pytest.mark.parametrize("name", ["x.bag", "x"])
def test_bag_gives_the_same_predictions_as_its_frames(run, model, tmp_path, name):
    views = render_turntable(0, 40, 3) + render_turntable(1, 40, 3)
    frames = [es.Frame(view.rgb, view.depth, intrinsics=views[0].intrinsics) for view in views]
    records = run("predict", model, write_rgbd_bag(tmp_path / name, frames), "--json").records
    assert [(record["label"], record["guess"], record["confidence"]) for record in records] == [
        (identity.label, identity.guess, pytest.approx(identity.confidence, abs=1e-5))
        for identity in es.load(model).identify(frames)
    ]


def test_find_teach_and_annotate_accept_scenes_in_a_bag(run, tmp_path):
    scenes = [
        render_blocks([TABLE, Block((x, 0, 0), (x + 0.08, 0.08, 0.1))])[0] for x in (-0.05, -0.03)
    ]
    bag, model = write_rgbd_bag(tmp_path / "x.bag", scenes), tmp_path / "model.elm"
    assert [
        (record["time"], tuple(record["box"])) for record in run("find", bag, "--json").records
    ] == [(number / 10, es.find_objects(scene)[0].box) for number, scene in enumerate(scenes)]
    assert "Learned 2 images" in run("teach", model, "block", bag, "--locate").err
    run("predict", model, bag, "--annotate", tmp_path / "out")
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["x-0000.000s-located.png", "x-0000.100s-located.png"]


def test_every_command_accepts_a_topic(run, tmp_path):
    model, topic_option = tmp_path / "model.elm", ("--topic", "/rear")
    messages = [
        (topic, number, make_image_message(frame.rgb, "rgb8"))
        for topic in (COLOR_TOPIC, "/rear")
        for number, frame in enumerate(render_turntable(0, 30, 3))
    ]
    bag = write_bag(tmp_path / "set/box/x.bag", messages)
    for command in (
        ("train", tmp_path / "set", "-o", model),
        ("teach", model, "box", bag),
        ("predict", model, bag),
        ("evaluate", model, tmp_path / "set"),
        ("find", bag, "--faces"),
    ):
        assert "/rear (rgb8)" in run(*command, status=1).err
        run(*command, *topic_option)
