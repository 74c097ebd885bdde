"""Report the exceptions of file systems and decoders, and skipped files, in one line."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class UnsupportedInputError(ValueError):
    """The input may be valid but is not supported. The message includes the remedy."""


@contextmanager
def wrap_open_errors() -> Iterator[None]:
    """Reword an `OSError`, keeping its type."""
    try:
        yield
    except OSError as error:
        message = f"cannot open {error.filename} ({error.strerror}); check the path"
        raise type(error)(message) from error


@contextmanager
def wrap_decode_errors(name: str, remedy: str) -> Iterator[None]:
    """Report a decoder's exception as a `ValueError` with `name`, the reason and a remedy."""
    with wrap_open_errors():
        try:
            yield
        except UnsupportedInputError as error:
            raise ValueError(f"cannot decode {name}: {error}") from None
        except Exception as error:  # decoders raise many exception types on corrupt data
            if isinstance(error, OSError) and error.errno and error.filename:
                raise
            reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
            raise ValueError(f"cannot decode {name}: {reason}; {remedy}") from error


def warn_about_paths(message: str, paths: Sequence[object], stacklevel: int) -> None:
    """Warn with the count of `paths` and the first one, unless there are none."""
    if paths:
        warnings.warn(f"{message}: {len(paths)}, such as {paths[0]}.", stacklevel=stacklevel + 1)
