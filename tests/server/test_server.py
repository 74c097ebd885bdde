import re
import socket
import sys
import threading
from contextlib import suppress
from itertools import count

import httpx2
import numpy as np
import pytest
from serving import assert_images_match, encode_png, serve_model

import elmsight as es
from elmsight.cli import main


def test_kill_loses_no_confirmed_edit_and_leaves_no_image_of_a_removed_sample(connect, path):
    confirmed = []  # the classes after each edit

    def post_until_killed():
        with suppress(httpx2.TransportError):
            for number in count():
                rng = np.random.default_rng(number)
                face = encode_png(rng.integers(0, 255, (40, 40), np.uint8))
                post_edit("teach", data={"label": f"c{number}"}, files={"colour": face})
                if number >= 2:
                    post_edit("forget", json={"label": f"c{number - 2}"})

    def post_edit(route, **arguments):
        classes = live.api.post(route, **arguments).raise_for_status().json()["classes"]
        confirmed.append({entry["label"] for entry in classes})

    with serve_model(path, "--faces") as live:
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{32}", live.address)
        client_thread = threading.Thread(target=post_until_killed)
        client_thread.start()
        while client_thread.is_alive() and len(confirmed) < 12:
            if len(confirmed) >= 4 and any(path.parent.glob(".*.tmp")):
                break
            client_thread.join(0.0005)
        live.process.kill()
        client_thread.join()
    saved, last = set(es.load(path).classes_), confirmed[-1]
    assert len(saved ^ last) <= 1  # the edit in progress
    assert max(last) in saved
    connect()
    assert_images_match(path)


@pytest.fixture
def run_failing_live(monkeypatch, capsys, path):
    """Run `elmsight live`, expect exit status 1, and return standard error."""

    def run_command(*options):
        monkeypatch.setattr(sys, "argv", ["elmsight", "live", str(path), *map(str, options)])
        with pytest.raises(SystemExit, match="1"):
            main()
        out, err = capsys.readouterr()
        assert out == ""
        return err

    return run_command


def test_invalid_options_fail_before_an_address_is_printed(run_failing_live, path):
    assert "missing" in run_failing_live("--source", path.with_name("missing"))
    assert "require --source" in run_failing_live("--depth-unit", 0.001)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "choose another with --port" in run_failing_live("--port", listener.getsockname()[1])
    path.write_text("my notes")
    assert "not an elmsight model" in run_failing_live()
    assert path.read_text() == "my notes"


def test_missing_extra_prints_its_install_command(run_failing_live, monkeypatch):
    monkeypatch.delitem(sys.modules, "elmsight.server.app", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert 'pip install ".[live]"' in run_failing_live()
