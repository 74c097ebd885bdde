import pytest
from fastapi.testclient import TestClient

import elmsight as es
from elmsight.server import player, recording, session
from elmsight.server.app import create_app
from elmsight.server.editor import Editor


class FakeClock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = FakeClock()
    for module in (player, recording, session):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.elm"


@pytest.fixture
def connect(path):
    """Create a client of a new application. The default is a face model, which fits faster."""

    def create_client(model_class=es.FaceRecognizer, player=None, **options):
        editor = Editor(path, "cpu", model_class(random_state=0), **options)
        app = create_app(editor, player, "secret")
        headers = {"Authorization": "Bearer secret"}
        return TestClient(app, "http://127.0.0.1:8765/api/", headers=headers)

    return create_client


@pytest.fixture
def api(connect):
    return connect()
