import base64
import io

import numpy as np
import pytest
from PIL import Image

import elmsight as es
from elmsight.server import player as player_module
from elmsight.server.player import Player, open_player


def make_frame(level, time=None):
    return es.Frame(np.full((30, 40), level, np.uint8), time=time)


def generate_frames(_):
    return (make_frame(number, number / 25) for number in range(200))


@pytest.fixture
def directory(tmp_path):
    for level in range(10):
        Image.fromarray(make_frame(level).grey).save(tmp_path / f"{level}.png")
    return tmp_path


def test_video_plays_in_real_time_and_drops_frames_for_a_slow_client(clock):
    player = Player(generate_frames)
    for _ in range(25):
        player.seek_frame("due")
    assert (player.frame_number, clock.now) == (26, pytest.approx(1))
    for _ in range(10):
        clock.sleep(0.2)
        player.seek_frame("due")
        assert clock.now - player.frame.time < 0.05
    number = player.frame_number
    clock.sleep(60)  # a pause
    player.seek_frame("due")
    assert player.frame_number == number + 1


def test_image_files_play_at_the_rate_and_are_never_dropped(clock, directory):
    player = open_player(str(directory))
    for level in range(1, 10):
        clock.sleep(0.75 * (level % 2))
        player.seek_frame("due", images_per_second=2)
        assert player.frame.grey[0, 0] == level
    assert clock.now == 5 * 0.75 + 4 * 0.5


def test_camera_paces_itself_and_cannot_seek(clock):
    player = Player(lambda _: (make_frame(0, 0.3 * index) for index in range(9)), None)
    for _ in range(5):
        player.seek_frame("due")
    assert (player.frame_number, clock.now) == (6, 0)
    with pytest.raises(ValueError, match="cannot seek"):
        player.seek_frame("previous")


@pytest.mark.parametrize("is_video", [False, True])
def test_any_sequence_of_seeks_gives_the_frame_with_that_number(directory, monkeypatch, is_video):
    monkeypatch.setattr(player_module, "_MAX_CACHED_PIXELS", 3 * 30 * 40)
    if is_video:
        player = Player(lambda _: es.read_frames(directory))
        player.count_frames()
    else:
        player = open_player(str(directory))
    assert player.frame_count == 10
    targets, number = ["next", "previous", "first", "same", "previous", -1, 2, 5, 9, 99], 1
    for index in np.random.default_rng(0).integers(len(targets), size=150):
        player.seek_frame(target := targets[index])
        steps = {"next": number + 1, "previous": number - 1, "first": 1, "same": number}
        number = min(max(steps.get(target, target), 1), 10)
        assert (player.frame_number, player.frame.grey[0, 0]) == (number, number - 1)


def test_failed_source_reports_its_error_and_can_restart(connect):
    def generate_then_raise(_):
        yield from (make_frame(50), es.Frame(depth=np.full((30, 40), 0.15)))
        raise ValueError("cannot decode clip.mp4")

    def fetch_frame(frame):
        result = api.post("source", json={"frame": frame}).json()
        image = Image.open(io.BytesIO(base64.b64decode(result["jpeg"])))
        return result["number"], image.getpixel((0, 0))[0], result["ended"]

    api = connect(es.ObjectRecognizer, Player(generate_then_raise))
    assert fetch_frame("same") == (1, 50, None)
    assert fetch_frame("next") == (2, 255, None)
    assert fetch_frame("due") == (2, 255, "The source failed: cannot decode clip.mp4")
    assert fetch_frame("next")[0] == 2
    assert fetch_frame("previous") == (1, 50, None)
    assert fetch_frame("first") == (1, 50, None)
