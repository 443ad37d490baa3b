"""Runs the transcripts of the docs, and follows their links."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import lanescope
from lanescope.cli import command_names

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FILES = {
    "run.lanes": "fixtures/pipeline.lanes",
    "vision.lanes": "fixtures/everyday/vision.lanes",
    "finetune.lanes": "../resources/lanescope_resources/sample.lanes",
    "before.lanes": "analysis/fixtures/launch-bound.faulty.lanes",
    "after.lanes": "analysis/fixtures/launch-bound.mended.lanes",
}
TRANSCRIPTS = [
    entry.splitlines()
    for page in PAGES
    for block in re.findall(r"^```console\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    for entry in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]
]


@pytest.mark.parametrize("lines", TRANSCRIPTS, ids=lambda lines: lines[0])
def test_a_command_prints_what_the_docs_show(cli, lines, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in FILES.items():
        shutil.copy(ROOT / "tests" / source, name)
    status, out, err = cli(*shlex.split(lines[0])[1:])
    assert status == 0, err
    printed = " ".join(out.split())
    assert [line for line in lines[1:] if line != "..." and " ".join(line.split()) not in printed] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_and_named_files_exist(page):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!https?:)([^)]+)", text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
    named = re.findall(r"(?<![\w/])((?:app|tests|scripts)/[\w./-]*\w)(?![\w*])", text)
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_pages_that_the_source_names_exist():
    sources = [path for folder in ("app", "capture") for path in (ROOT / folder).rglob("*.py")]
    named = {page for path in sources for page in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def test_every_command_is_listed():
    page = (ROOT / "docs/reference/commands.md").read_text("utf-8")
    assert [name for name in command_names() if f"`lanescope {name}" not in page] == []


def test_a_file_can_be_read_as_its_format_describes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("convert", ROOT / "tests/fixtures/pipeline.lanes", "-o", "version2.lanes")[0] == 0
    page = (ROOT / "docs/reference/lanes-format.md").read_text("utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    kernels = lanescope.open("version2.lanes").events(kind="kernel")
    assert sorted(names["durations"]) == sorted(kernels["duration_ns"].to_pylist())
