"""The docs' examples run, in a new starter project for each page. A block opened as `sql norun` does not."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import fstore

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GENERATED = ("operators.md", "commands.md")


def blocks(page):
    return re.findall(
        r"^```(sql|python|console)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.mark.filterwarnings("ignore::fstore.Warning")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.name not in GENERATED and blocks(p)], ids=lambda page: page.name
)
def test_examples_run(page, cli, tmp_path, monkeypatch):
    cli("init", tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    with fstore.connect(".") as store:
        namespace = {"store": store}
        for language, code in blocks(page):
            if language == "python":
                exec(code, namespace)
            elif language == "sql":
                result = store.sql(code)
                assert result is None or result.to_arrow_table().num_columns
            else:
                for line in re.findall(r"^\$ fstore (.*)", code, re.MULTILINE):
                    cli(*shlex.split(line, comments=True))


def test_the_references_are_up_to_date():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run: make reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
