"""Print pip constraints that hold each dependency in pyproject.toml at its floor."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
optional = [line for name in ("cluster", "live", "pretrained", "video") for line in extras[name]]
for requirement in project["dependencies"] + optional:
    name, floor = requirement.partition(";")[0].split(">=")  # so one with no floor is an error
    print(f"{name.partition('[')[0]}=={floor}")
