"""The report, in a real browser."""

import numpy as np
import pandas as pd

from browser import drawn, opened

MARKUP = "<a href='x'>y</a></script><img src=x onerror=alert(1)>"


def test_it_leads_with_what_is_wrong_and_draws_it(feed, people, cli, tmp_path):
    feed(people(), "check age: missing_rate < 0.05")
    cli("materialize")
    feed(people(age=people().age.where(lambda age: age > 35)), "check age: missing_rate < 0.05")
    cli("materialize", status=3)
    cli("report", "-o", tmp_path / "report.html")
    with opened(tmp_path / "report.html") as page:
        assert page.locator("#wrong tr").first.inner_text().split()[:3] == ["failed", "v", "input.age"]
        assert drawn(page.locator(".overview")) == ["Drift (PSI), furthest first", "AUC with the label", "Rows"]
        assert drawn(page.locator(".feature[open]")) == [
            "Distribution",
            "Quartiles and range",
            "Missing",
            "Drift (PSI)",
        ]
        assert "people.csv" in page.locator(".lineage").inner_text()


def test_names_and_values_stay_text(project, cli, tmp_path):
    rows = pd.DataFrame({MARKUP: [MARKUP, "<b>b</b>"] * 10})
    project({"t.csv": rows.to_csv(index=False), "sql/v.sql": "CREATE VIEW v AS FROM 't.csv';"})
    cli("materialize")
    cli("report", "-o", tmp_path / "report.html")
    with opened(tmp_path / "report.html") as page:
        feature = page.locator(".feature[open]")
        assert "Distribution" in drawn(feature)
        assert MARKUP in feature.locator("summary").inner_text()
        assert "<b>b</b>" in feature.locator(".xtick").all_text_contents()
        assert page.locator("img, .features a, .features b").count() == 0


def test_300_features_are_filtered_and_drawn_on_demand(project, cli, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 300))).add_prefix("x")
    folder = project({"sql/v.sql": "CREATE VIEW v AS SELECT fe_scale(*) FROM 't.parquet';"})
    for shift in (0, 3):
        rows.assign(x217=rows.x217 + shift).to_parquet(folder / "t.parquet")
        cli("materialize")
    cli("report", "v", "-o", tmp_path / "report.html")
    with opened(tmp_path / "report.html") as page:
        assert set(page.locator("#wrong a").all_text_contents()) == {"input.x217", "output.x217"}
        page.locator("input").fill("input.x299")
        page.locator(".feature:visible summary").click()
        assert "Distribution" in drawn(page.locator(".feature:visible"))


def test_there_must_be_something_to_report(feed, people, cli, tmp_path):
    feed(people())
    assert "Run fstore materialize" in cli("report", "-o", tmp_path / "report.html", status=1).stderr
    cli("fit")
    assert "no view named w" in cli("report", "w", "-o", tmp_path / "report.html", status=1).stderr
    assert not (tmp_path / "report.html").exists()
