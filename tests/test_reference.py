"""The API reference keeps up with the code."""

import inspect
import re
from pathlib import Path

import elmsight as es

REFERENCE = (Path(__file__).parent.parent / "docs/api.md").read_text("utf-8")


def test_every_public_name_is_listed():
    listed = re.findall(r"^\| `(\w+)", REFERENCE, re.M)
    assert set(es.__all__) <= set(listed)


def test_the_signatures_match_the_code():
    for name, documented in re.findall(r"^\| `(\w+)(\(.*?\))`", REFERENCE, re.M):
        signature = inspect.signature(getattr(es, name, None) or getattr(es.FaceRecognizer(), name))
        bare = [
            parameter.replace(annotation=parameter.empty)
            for parameter in signature.parameters.values()
        ]
        assert documented == str(inspect.Signature(bare)).replace("'", '"'), name
