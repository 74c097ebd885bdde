"""Report the progress of long loops to an optional handler."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

progress_handler: ContextVar[Callable[..., Iterable] | None] = ContextVar("handler", default=None)


def track_progress(items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    """Pass `items` through the current `progress_handler`, which may draw a progress bar."""
    handler = progress_handler.get()
    return handler(items, description, total) if handler and total > 1 else items
