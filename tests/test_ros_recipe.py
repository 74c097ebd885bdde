"""The manual's ROS 2 node, on stand-ins for the ROS modules."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

import elmsight as es
from elmsight.pictures.synthetic import render_scene


def make_image(array, encoding):
    rows = np.pad(
        np.ascontiguousarray(array).reshape(len(array), -1).view(np.uint8), [(0, 0), (0, 4)]
    )
    size = {"height": array.shape[0], "width": array.shape[1]}
    return SimpleNamespace(
        header=None, encoding=encoding, is_bigendian=0, data=rows.tobytes(), **size
    )


def test_node_publishes_the_label_and_the_position(monkeypatch):
    frames = [render_scene([(1, 0.01 * n, 0.05, 0)], width=320) for n in range(3)]
    model = es.ObjectRecognizer(random_state=0).fit(frames, "ball", locate=True)
    monkeypatch.setattr(es, "load", lambda _: model)
    ros = MagicMock(Node=type("Node", (), {"__init__": lambda *_: None}))
    ros.Node.declare_parameter = ros.Node.create_publisher = MagicMock()
    names = "rclpy rclpy.node rclpy.qos message_filters sensor_msgs.msg vision_msgs.msg"
    for name in names.split():
        monkeypatch.setitem(sys.modules, name, ros)
    page = (Path(__file__).parents[1] / "docs/recipes.md").read_text("utf-8")
    exec(re.search(r"^```py\n(.*?)^```", page, re.M | re.S)[1], {})
    (node,) = ros.spin.call_args.args
    for frame in frames:
        fx, fy, cx, cy = frame.camera
        info = SimpleNamespace(p=np.array([fx, 0, cx, 0, 0, fy, cy, 0, 0, 0, 1, 0]))
        color, depth = make_image(frame.rgb[..., ::-1], "bgr8"), make_image(frame.depth, "32FC1")
        node.handle_frame(color, depth, info)
    result = ros.ObjectHypothesisWithPose.return_value
    point, (expected,) = result.pose.pose.position, model.locate(frames[-1])
    assert result.hypothesis.class_id == "ball"
    assert (point.x, point.y, point.z) == pytest.approx(expected.position, abs=0.01)
    assert node.publisher.publish.call_count == 3
