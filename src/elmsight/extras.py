"""The error for a missing optional dependency."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import in the block into a `ValueError` that says how to install `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ValueError(
            f'{purpose} needs {error.name}; run pip install ".[{extra}]" in the elmsight checkout.'
        ) from error
