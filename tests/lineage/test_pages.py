"""The pages of the catalogue, in a real browser."""

import pytest

import fstore
from browser import opened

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
        page.locator("#results a", has_text="heavy").click()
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
            shown = page.locator("#results tbody tr").evaluate_all(
                "rows => rows.map(row => [...row.querySelectorAll('a')].map(a => a.textContent))"
            )
            found = [[name for name in (own["view"], own["feature"]) if name] for own in store.search(words)]
            assert sorted(shown) == sorted(found)
