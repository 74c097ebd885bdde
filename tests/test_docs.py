"""The Python examples of the manual run, page by page, and so do those of each release."""

import inspect
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
# The examples of each released user manual, verbatim. They never change.
RELEASED = sorted(ROOT.glob("tests/examples-*/*.txt"))


def find_examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_example(code):
    """Return what the commented `print` calls printed and what their comments say, by line."""
    expected = {
        line_number: [match[1]]
        for line_number, line in enumerate(code.splitlines(), 1)
        if (match := re.fullmatch(r"print\(.*\)  # (.*)", line))
    }
    printed = {line_number: [] for line_number in expected}

    def record_output(*values):
        line_number = inspect.currentframe().f_back.f_lineno
        printed.get(line_number, []).append(" ".join(map(str, values)))

    exec(compile(code, "example", "exec"), {"__name__": "example", "print": record_output})
    return printed, expected


@pytest.mark.parametrize(
    "page", [*filter(find_examples, PAGES), *RELEASED], ids=lambda page: str(page.relative_to(ROOT))
)
def test_examples_print_what_their_comments_say(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = page.read_text("utf-8") if page in RELEASED else "\n".join(find_examples(page))
    printed, expected = run_example(code)
    assert printed == expected


def test_output_from_another_line_does_not_satisfy_a_comment():
    assert run_example("print(1)  # 2\nprint(2)") == ({1: ["1"]}, {1: ["2"]})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
