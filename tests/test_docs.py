"""The docs' examples give the output that they show, in a new starter project for each page."""

import io
import re
import runpy
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import fstore
from shown import assert_table, assert_text, commands, examples, files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GENERATED = ("operators.md", "commands.md")


@pytest.mark.filterwarnings("ignore::fstore.Warning")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.name not in GENERATED and examples(p)], ids=lambda page: page.name
)
def test_examples_give_what_is_shown(page, cli, project, tmp_path, monkeypatch):
    cli("init", tmp_path / "project")
    monkeypatch.chdir(project(files(page)))
    with fstore.connect(".") as store:
        namespace = {"store": store}
        for example in examples(page):
            if example["language"] == "python":
                with redirect_stdout(io.StringIO()) as printed:
                    exec(example["code"], namespace)
                assert_text(example["text"] or "...", printed.getvalue())
            elif example["language"] == "console":
                for arguments, shown in commands(example["code"]):
                    assert_text(shown or "...", cli(*arguments).output)
            elif example["table"]:
                assert_table(example["table"], store.sql(example["code"]))
            elif (result := store.sql(example["code"])) is not None:
                assert result.to_arrow_table().num_columns


def test_a_wrong_output_is_noticed():
    with fstore.connect() as store:
        assert_table("| x |\n|---|\n| 0.33 |\n", store.sql("SELECT 1 / 3 AS x"))
        with pytest.raises(AssertionError):
            assert_table("| x |\n|---|\n| 0.34 |\n", store.sql("SELECT 1 / 3 AS x"))
    with pytest.raises(AssertionError):
        assert_text("v@1: 3 rows in 0.1 s\n", "v@1: 4 rows in 0.2 s\n")


def test_the_references_are_up_to_date():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run: make reference"


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
