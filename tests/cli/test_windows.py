"""The behavior of Windows that the commands allow for, simulated on any system."""

import io
import sys
from pathlib import Path

import pytest

from elmsight import cli
from elmsight.cli.output import print_result
from elmsight.persistence import atomic


def test_label_outside_the_code_page_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), "cp1252"))
    monkeypatch.setattr(cli, "app", lambda: print_result("café", "杯"))
    cli.main()
    sys.stdout.flush()
    assert pipe.getvalue().split() == [b"caf\xe9", rb"\u676f"]


@pytest.mark.parametrize(("refusal_count", "expected"), [(3, "new"), (100, "old")])
def test_replace_is_retried_while_a_reader_has_the_file(
    tmp_path, monkeypatch, refusal_count, expected
):
    delays, real_replace = [], Path.replace

    def replace_file(source, target):
        if len(delays) < refusal_count:
            raise PermissionError(13, "Access is denied")
        real_replace(source, target)

    (path := tmp_path / "model.elm").write_text("old")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(Path, "replace", replace_file)
        patch.setattr(atomic.time, "sleep", delays.append)
        if expected == "new":
            atomic.write_text(path, "new")
        else:
            with pytest.raises(OSError, match="Access is denied"):
                atomic.write_text(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == [expected]
