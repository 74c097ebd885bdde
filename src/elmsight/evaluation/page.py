"""Render a report's template to one self-contained HTML file."""

import base64
import io
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from PIL import Image

from elmsight.evaluation.formatting import escape_controls, format_percent
from elmsight.io.reading import ImageLike, to_frame
from elmsight.persistence import atomic

_GENERATOR_TAG = b'<meta name="generator" content="elmsight">'


def check_replaceable(path: Path) -> None:
    """Raise unless `path` is missing, empty, or an earlier report."""
    atomic.check_writable(path)
    if atomic.has_content(path):
        with path.open("rb") as file:
            head = file.read(4096)
        if not (head.lstrip().startswith(b"<!doctype html>") and _GENERATOR_TAG in head):
            raise ValueError(f"{path} exists and is not a report; remove it, or use another path.")


def write_page(path: Path, template_name: str, **variables: Any) -> None:
    """Render a template with all text escaped, and write it atomically."""
    loader = PackageLoader("elmsight.evaluation")
    environment = Environment(
        loader=loader, autoescape=True, trim_blocks=True, finalize=_escape_text
    )
    page = environment.get_template(template_name).render(percent=format_percent, **variables)
    check_replaceable(path)
    atomic.write_text(path, page)


def encode_data_url(image: Image.Image, image_format: str = "png") -> str:
    image.save(buffer := io.BytesIO(), image_format)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def make_name_formatter(images: Iterable[ImageLike]) -> Callable[[str], str]:
    """Return a function that shortens a name to start at the directory that all `images` share.

    That identifies each file, and keeps the user's home directory out of a report.
    """
    names = (
        each if isinstance(each, str | os.PathLike) else to_frame(each).name for each in images
    )
    root = Path(os.path.commonpath([Path(name).absolute().parent for name in names])).parent
    return lambda name: os.path.relpath(name, root)


def _escape_text(value: object) -> object:
    """Escape control characters in every rendered string, except the template's own markup."""
    is_text = isinstance(value, str) and not hasattr(value, "__html__")
    return escape_controls(value) if is_text else value
