"""The page in real browsers. `make test` excludes this directory; run `make test-browser`."""

import asyncio
import socket
import threading
from types import SimpleNamespace

import pytest
import uvicorn
from browsers import Page, open_browser

import elmsight as es
from elmsight.compute import thread_pool
from elmsight.server import recording
from elmsight.server.app import create_app
from elmsight.server.editor import Editor


class ThreadServer:
    """The application in this process, which spares each test the imports and the kernels."""

    def __init__(self, path):
        self._path, self._socket = path, socket.create_server(("127.0.0.1", 0))
        self.address = f"http://127.0.0.1:{self._socket.getsockname()[1]}/?token=first"
        self.is_hanging = False
        options = {"ws": "none", "lifespan": "off", "log_level": "warning", "interface": "asgi3"}
        self._server = uvicorn.Server(uvicorn.Config(self._handle_request, **options))
        self._thread = threading.Thread(target=self._run_server)
        self._thread.start()

    def start_app(self, model_class=es.ObjectRecognizer, player=None, token="first", **options):
        self.editor = Editor(self._path, "cpu", model_class(random_state=0), **options)
        self._app = create_app(self.editor, player, token)
        return self.address

    def stop_server(self):
        self.is_hanging, self._server.should_exit = False, True
        self._thread.join()

    def _run_server(self):
        with thread_pool.limit_blas_threads():
            self._server.run([self._socket])

    async def _handle_request(self, scope, receive, send):
        while self.is_hanging:
            await asyncio.sleep(0.05)
        await self._app(scope, receive, send)


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def driver(request):
    with open_browser(request.param) as driver:
        yield driver


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.elm"


@pytest.fixture
def server(path):
    yield (server := ThreadServer(path))
    server.stop_server()


@pytest.fixture
def clock(monkeypatch):
    """The countdown's clock, which stands still until a test sets `now`."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(recording, "time", clock)
    return clock


@pytest.fixture
def page(driver, server):
    """A page that must raise no error, and try to load nothing from elsewhere."""
    yield Page(driver)
    errors = driver.execute_script("return window.errors")
    driver.get("about:blank")
    assert errors == []
