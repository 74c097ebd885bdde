import struct
import zlib

import numpy as np
import pytest
from serving import encode_png

from elmsight.server.uploads import MAX_BYTES

GRAY_PNG = encode_png(np.full((40, 40), 128, np.uint8))
NOISE_PNG = encode_png(np.random.default_rng(0).integers(0, 255, (40, 40), np.uint8))


def make_png_with_size(width, height):
    """Return a small PNG whose header declares this size."""
    header = b"IHDR" + struct.pack(">II", width, height) + GRAY_PNG[24:29]
    return GRAY_PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + GRAY_PNG[33:]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Authorization": b"Bearer s\xe9cret"}, 401),
        ({"Origin": "http://example.com"}, 403),
        ({"Origin": "http://127.0.0.1:9999"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "example.com:8765"}, 403),
        ({"Host": "localhost.example.com"}, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
    ],
)
def test_token_host_and_origin_are_checked(api, path, headers, status):
    response = api.post("teach", data={"label": "a"}, files={"colour": NOISE_PNG}, headers=headers)
    assert response.status_code == status
    assert path.exists() == (status == 200)
    assert "access-control-allow-origin" not in response.headers


def test_only_static_files_are_public(api):
    del api.headers["Authorization"]
    root = "http://127.0.0.1:8765"
    for route in ("/", "/openapi.json", "/api/classes"):
        assert api.get(root + route).status_code == 401
        assert api.get(root + route, params={"token": "secret"}).status_code == 200
    script = api.get(f"{root}/page/main.js")
    assert "default-src 'self'" in script.headers["content-security-policy"]
    assert "javascript" in script.headers["content-type"]
    assert api.get(f"{root}/page/%2e%2e/auth.py").status_code == 404


@pytest.mark.parametrize(
    ("data", "files", "status", "message"),
    [
        ({}, [("colour", make_png_with_size(8000, 8000))], 413, "40,000,000 pixels"),
        ({}, [("colour", make_png_with_size(4000, 4000))] * 3, 413, "40,000,000 pixels"),
        ({}, [("colour", make_png_with_size(9000, 1))], 413, "8,192 along a side"),
        ({}, [("colour", make_png_with_size(90_000, 90_000))], 413, "pixels"),
        ({}, [("colour", GRAY_PNG)] * 257, 400, "256"),
        ({}, [("colour", b"text")], 422, "Cannot decode"),
        ({}, [("colour", NOISE_PNG[:500])], 422, "Cannot decode"),
        ({}, [], 422, "no image"),
        ({}, [("color", GRAY_PNG)], 422, "color"),
        ({}, [("colour", GRAY_PNG), ("depth", GRAY_PNG)], 422, "8-bit"),
        ({}, [("colour", GRAY_PNG), ("colour", GRAY_PNG), ("depth", GRAY_PNG)], 422, "send pairs"),
        ({"box": "0,0,99,99"}, [("colour", GRAY_PNG)], 422, "within the image"),
        ({"boxes": ["0,0,9,9"] * 2}, [("colour", GRAY_PNG)], 422, "1 images and 2 `boxes`"),
        ({"boxes": "0,0,9,9", "at": "1,1"}, [("colour", GRAY_PNG)], 422, "only one of"),
        ({"box": "1,2"}, [("colour", GRAY_PNG)], 422, "box"),
        ({"at": f"{10**30},5"}, [("colour", GRAY_PNG)], 422, "The field `at` is malformed"),
        ({"intrinsics": "0,0,nan,0"}, [("colour", GRAY_PNG)], 422, "focal lengths"),
        ({"label": " "}, [("colour", GRAY_PNG)], 422, "label"),
        ({"label": "a\0"}, [("colour", GRAY_PNG)], 422, "label"),
        ({"label": "a" * 256}, [("colour", GRAY_PNG)], 422, "at most 255"),
    ],
)
def test_invalid_teach_request_is_rejected_with_a_message(api, path, data, files, status, message):
    response = api.post("teach", data={"label": "a"} | data, files=files)
    assert response.status_code == status
    assert message in response.json()["detail"]
    assert not path.exists()


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("threshold", '{"threshold": NaN}'),
        ("threshold", '{"threshold": 2}'),
        ("threshold", "{"),
        ("recording", '{"label": null}'),
    ],
)
def test_malformed_json_is_rejected(api, route, body):
    response = api.put(route, content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == 422
    assert "malformed" in response.json()["detail"]


@pytest.mark.parametrize("chunked", [False, True])
def test_oversized_body_is_rejected(api, chunked):
    body = b" " * (MAX_BYTES + 1)
    headers = {"Content-Type": "application/json"}
    response = api.post("forget", content=iter([body]) if chunked else body, headers=headers)
    assert response.status_code == 413
    assert "32,000,000 bytes" in response.json()["detail"]
    assert api.get("classes").json() == []
