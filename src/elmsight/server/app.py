"""Serve the page and the API on the loopback interface, with a new random token."""

import mimetypes
import secrets
import socket
import threading
from pathlib import Path

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import APIKeyQuery, HTTPBearer
from fastapi.staticfiles import StaticFiles
from sklearn.exceptions import NotFittedError
from starlette.formparsers import MultiPartParser
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from elmsight import __version__
from elmsight.compute import thread_pool
from elmsight.pictures.synthetic import render
from elmsight.server import frame_routes, model_routes, sample_routes, schemas, uploads
from elmsight.server.auth import AuthMiddleware, make_error_response
from elmsight.server.editor import Editor
from elmsight.server.player import Player
from elmsight.server.training_batch import takes_scenes

_PAGE_DIRECTORY = Path(__file__).with_name("page")
_HOST = "127.0.0.1"
_MAX_CONNECTIONS = 64  # bounds the number of uploads in memory

# Starlette would spool a large upload to a temporary file, but images must stay in memory.
MultiPartParser.spool_max_size = uploads.MAX_BYTES
# Windows may map .js to text/plain, which browsers do not execute.
mimetypes.add_type("text/javascript", ".js")


class Server:
    """Listens from construction, so that `address` can be published before `run`."""

    def __init__(self, editor: Editor, player: Player | None, port: int) -> None:
        token = secrets.token_urlsafe(24)
        self._app, self._editor = create_app(editor, player, token), editor
        try:
            self._socket = socket.create_server((_HOST, port))
        except OSError as error:
            raise OSError(f"Port {port} is unavailable; choose another with --port.") from error
        # With Nagle's algorithm, a small response waits 40 ms for the ACK of its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = f"http://{_HOST}:{self._socket.getsockname()[1]}/?token={token}"

    def run(self) -> None:
        config = uvicorn.Config(
            self._app,
            ws="none",
            lifespan="off",
            log_level="warning",  # the access log would show the token
            limit_concurrency=_MAX_CONNECTIONS,
        )
        # Idle BLAS threads busy-wait on the cores that the browser needs.
        with thread_pool.limit_blas_threads():
            self._editor.is_preparing = True
            threading.Thread(target=self._load_kernels, daemon=True).start()
            uvicorn.Server(config).run([self._socket])

    def _load_kernels(self) -> None:
        """Load the compiled kernels while the browser opens, instead of in the first `teach`."""
        try:
            views, model = [render(0, 0, azimuth, 30) for azimuth in (0, 90)], self._editor.model
            type(model)().fit(views, "solid").identify(views)
            if takes_scenes(model):
                type(model)(detector="dense").fit(views[:1], "solid").locate(views[1])
        finally:
            self._editor.is_preparing = False


def create_app(editor: Editor, player: Player | None, token: str) -> FastAPI:
    app = FastAPI(
        title="elmsight live",
        version=__version__,
        docs_url=None,  # these two pages load scripts from the internet
        redoc_url=None,
        form_limits={"max_files": uploads.MAX_FILES},
        telemetry={"auto_configure": False},
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=uploads.MAX_BYTES)  # if chunked
    app.add_middleware(AuthMiddleware, token=token, page=_PAGE_DIRECTORY / "index.html")
    for key in (413, RequestValidationError, ValueError, OSError):
        app.add_exception_handler(key, _handle_error)

    # AuthMiddleware checks the token. These only document the two ways to send it in OpenAPI.
    header, query = HTTPBearer(auto_error=False), APIKeyQuery(name="token", auto_error=False)
    security = [Depends(header), Depends(query)]
    api = APIRouter(dependencies=security, responses={"4XX": {"model": schemas.ErrorResponse}})
    api.include_router(model_routes.create_router(editor))
    api.include_router(sample_routes.create_router(editor))
    api.include_router(frame_routes.create_router(editor, player))
    app.include_router(api, prefix="/api")
    app.mount("/page", StaticFiles(directory=_PAGE_DIRECTORY))
    app.add_route("/", lambda _: FileResponse(_PAGE_DIRECTORY / "index.html"))
    return app


async def _handle_error(request: Request, error: Exception) -> JSONResponse:
    match error:
        case RequestValidationError():
            issue = error.errors()[0]
            fields = [part for part in issue["loc"][1:] if isinstance(part, str)]
            subject = f"The field `{fields[0]}`" if fields else "The request"
            return make_error_response(422, f"{subject} is malformed: {issue['msg']}.")
        case NotFittedError():
            return make_error_response(409, "The model has no classes; teach one first.")
        case HTTPException():  # from a route; the middleware raises Starlette's base class
            return make_error_response(error.status_code, error.detail)
        case ValueError():
            return make_error_response(422, schemas.format_error(error))
        case OSError():
            return make_error_response(500, schemas.format_error(error))
    return make_error_response(413, uploads.BYTE_LIMIT_MESSAGE)  # from RequestBodyLimitMiddleware
