"""The library, the command and the HTTP API apply one rule to labels."""

import json

import pytest
from fastapi.testclient import TestClient
from PIL import Image
from samples import make_portraits

import elmsight as es
from elmsight.server.app import create_app
from elmsight.server.editor import Editor


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" cafe\u0301 ", "caf\u00e9"),
        ("x" * 255, "x" * 255),
        ("1.5", "1.5"),
        ("a\tb", "a\tb"),
        *((text, None) for text in ("", " ", "x" * 256, "caf\udce9", "BALL")),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_every_interface_stores_the_same_label_or_none(run, tmp_path, text, expected):
    images, labels = make_portraits(0, [0, 1])
    model, path = es.FaceRecognizer().fit(images[4:6], labels[4:6]), tmp_path / "model.elm"
    Image.fromarray(images[0]).save(tmp_path / "new.png")
    es.save(model, path)
    app = create_app(Editor(path, "cpu", es.FaceRecognizer()), None, "secret")
    api = TestClient(app, "http://127.0.0.1/api/", headers={"Authorization": "Bearer secret"})
    body = json.dumps({"label": "box", "new_label": text})
    response = api.post("rename", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == (200 if expected else 422)
    assert set(es.load(path).classes_) == {"ball", expected or "box"}

    es.save(model, path)
    run("teach", path, text, tmp_path / "new.png", status=0 if expected else 1)
    assert set(es.load(path).classes_) == {"ball", "box", expected or "box"}

    if expected:
        assert set(model.teach(images[:1], text).classes_) == {"ball", "box", expected}
    else:
        with pytest.raises(ValueError, match="label"):
            model.teach(images[:1], text)
