"""The pages of the catalogue, in a real browser."""

import pytest

import fstore
from browser import opened, rows_of

MARKUP = "<img src=x onerror=alert(1)></script>"
SQL = f"""
-- One row for each sale. {MARKUP}
-- @owner <b>tills</b>
CREATE VIEW sales AS SELECT id, price, fe_impute(weight) AS "{MARKUP}" FROM shop;

-- @label dear
CREATE VIEW model AS
SELECT price > 2 AS dear, price % 2 AS odd,  -- Whether the price is odd.
       fe_minmax("{MARKUP}") AS heavy
FROM sales;"""


@pytest.fixture
def folder(project, cli):
    files = {"fstore.toml": "[sources]\nshop = 's.csv'", "s.csv": "id,price,weight\n1,1,2\n2,2,\n3,4,6\n"}
    project(files | {"sql/v.sql": SQL.replace("price > 2", "price > 1")})
    cli("materialize")
    folder = project({"sql/v.sql": SQL})
    cli("materialize")
    cli("promote", "model@1", "prod")
    return folder


@pytest.mark.parametrize("width", [1280, 390])
def test_search_leads_to_a_feature_its_lineage_and_its_view(folder, cli, width):
    cli("report", "-o", folder / "report.html")
    with opened(folder / "report.html") as page:
        page.set_viewport_size({"width": width, "height": 800})

        def main():
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("main img, main b:text('tills')").count() == 0
            return page.locator("main").inner_text()

        page.locator("#search").press_sequentially("model HEA")
        page.locator("#results a", has_text="heavy").first.click()
        page.locator(".feature-page").wait_for()
        assert "fe_impute → fe_minmax" in main()
        assert "mean: 4" in main()
        assert page.locator(".feature-page figure").count() > 0

        page.locator("h2 a").click()
        page.locator(".version summary", has_text="model@2").click()
        assert "price > 2" in page.locator(".diff .added").inner_text()
        assert "prod" in page.locator(".version summary").last.inner_text()
        assert "label_source odd" in page.locator(".audit").inner_text()

        page.locator(".lineage a", has_text="sales").click()
        page.locator("h2", has_text="sales").wait_for()
        assert f"One row for each sale. {MARKUP}" in main()
        assert "<b>tills</b>" in main()
        assert page.locator(".lineage li a").all_text_contents() == ["shop", "model"]

        page.get_by_text("See it in the graph").click()
        page.locator(".graph .of-source").click()
        page.locator("h2", has_text="s.csv").wait_for()
        assert "sales" in main()


def test_the_page_finds_what_the_command_does(folder, cli):
    cli("report", "-o", folder / "report.html")
    with fstore.connect(folder) as store, opened(folder / "report.html") as page:
        for words in ("odd", "model price", "TILLS", "sale", "nothing"):
            page.fill("#search", words)
            rows = [row for row in rows_of(page.locator("#results")) if row[0] in ("view", "feature")]
            shown = [[view, name] if kind == "feature" else [view] for kind, view, name, _ in rows]
            found = [[name for name in (own["view"], own["feature"]) if name] for own in store.search(words)]
            assert sorted(shown) == sorted(found)


@pytest.mark.parametrize(
    ("words", "kind", "lands_on"),
    [
        ("input.weight", "input", ".feature[open]:has-text('input.weight')"),
        ("output.odd", "feature", ".feature-page"),
        ("s.csv", "source", "h2:has-text('shop')"),
        ("dear", "label", ".feature[open]:has-text('output.dear')"),
    ],
)
def test_search_finds_inputs_sources_and_the_label(folder, cli, words, kind, lands_on):
    cli("report", "-o", folder / "report.html")
    with opened(folder / "report.html") as page:
        page.fill("#search", words)
        assert [row[0] for row in rows_of(page.locator("#results"))] == [kind]
        page.locator("#results a").last.click()
        page.locator(lands_on).wait_for()


def test_edits_that_are_in_no_version_are_marked_and_a_diff_names_its_operators(folder, project, cli):
    project({"s.csv": "id,price,weight\n1,1,2\n2,2,\n3,4,10\n"})
    cli("materialize", "--refit")
    project({"sql/v.sql": SQL.replace("price % 2", "price % 3")})
    cli("report", "model", "-o", folder / "report.html")
    with opened(folder / "report.html") as page:
        page.locator("#sql summary", has_text="SQL of model@3 edited since").click()
        assert "price % 2" in page.locator("#sql pre").first.inner_text()
        assert "in no version" in page.locator("#sql p").inner_text()
        assert "price % 3" in page.locator("#sql .added").inner_text()

        page.locator(".version summary", has_text="model@3").click()
        assert f"fe_minmax({MARKUP})" in [row[0] for row in rows_of(page.locator(".version[open]"))]
        page.locator(".version summary", has_text="model@2").click()
        diff = page.locator(".version .diff")
        assert diff.bounding_box()["width"] > 1000
        assert diff.evaluate("diff => diff.scrollWidth <= diff.clientWidth")


@pytest.mark.parametrize("view", ["sales", "model"])
def test_a_report_of_some_views_knows_the_others_and_has_no_dead_link(folder, cli, view):
    cli("report", view, "-o", folder / "report.html")
    with opened(folder / "report.html") as page:
        other = "model" if view == "sales" else "sales"
        assert f"{other} (not in this report)" in page.locator(".lineage").inner_text()
        waiting, seen = ["#/"], set()
        while waiting:
            seen.add(address := waiting.pop())
            page.evaluate("address => { history.replaceState(null, '', address); return arrive(); }", address)
            assert "no such page" not in page.locator("main").inner_text(), address
            page.evaluate("document.querySelector('#all-features')?.dispatchEvent(new Event('toggle'))")
            links = page.locator("a[href]").evaluate_all("all => all.map(link => link.getAttribute('href'))")
            waiting += set(links) - seen - set(waiting)
        assert {address.partition("?")[0] for address in seen} >= {"#/view", "#/feature", "#/source", "#/graph"}


def test_no_edge_of_the_graph_runs_behind_a_box(folder, project, cli):
    project({"sql/w.sql": "CREATE VIEW whole AS SELECT shop.id, odd FROM shop POSITIONAL JOIN model;"})
    cli("fit")
    cli("report", "-o", folder / "report.html")
    with opened(folder / "report.html") as page:
        page.get_by_role("link", name="Graph", exact=True).click()
        page.locator("svg.graph").wait_for()
        crossings = page.evaluate("""() => [...document.querySelectorAll('.edge')].map((edge) => {
            const along = (_, at) => edge.getPointAtLength(edge.getTotalLength() * (at + 1) / 50);
            const points = Array.from({ length: 49 }, along);
            const isCrossed = (box) => points.some((point) => box.isPointInFill(point));
            return [...document.querySelectorAll('.graph rect')].filter(isCrossed).length;
        })""")
        assert len(crossings) >= 4
        assert not any(crossings)
