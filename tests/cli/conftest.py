import json
import sys
from typing import NamedTuple

import pytest

from elmsight.cli import app, main


class CommandOutput(NamedTuple):
    out: str
    err: str

    @property
    def records(self):
        """Standard output, parsed as JSON Lines."""
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a command in this process, check its exit status, and return its output."""

    def run_command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["elmsight", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = CommandOutput(*capsys.readouterr())
        assert exit_info.value.code == status, output.err
        return output

    return run_command


@pytest.fixture(scope="session")
def trained_model_bytes(turntable, tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "model.elm"
    app(["train", str(turntable), "-o", str(path)], standalone_mode=False)
    return path.read_bytes()


@pytest.fixture
def model(trained_model_bytes, tmp_path):
    """The path of a private copy of the model that `train` gives for `turntable`."""
    (path := tmp_path / "model.elm").write_bytes(trained_model_bytes)
    return path
