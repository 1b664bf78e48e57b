"""The report, in a real browser."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import fstore
from browser import drawn, opened, rows_of
from fstore.state.catalog.snapshots import stored

MARKUP = "<a href='x'>y</a></script><img src=x onerror=alert(1)>"
MONTHS = [f"2024-{month:02}" for month in range(1, 9)]


@pytest.fixture
def year(feed, people, cli, tmp_path):
    """A report by month, in which age drifts most in March, and stops predicting the label in August."""
    shifts = dict(zip(MONTHS, [0, 8, 25, 0, 0, 0, 0, 12], strict=True))
    rows = pd.concat(people(seed=at).assign(month=month) for at, month in enumerate(MONTHS))
    rows.loc[rows.month == "2024-08", "churned"] = people(seed=99).churned.to_numpy()
    rows.loc[rows.month == "2024-05", "color"] = ["red"] * 330 + ["blue"] * 70
    folder = feed(people(2000).assign(month="2023-12"))
    cli("materialize")
    feed(rows.assign(age=rows.age + rows.month.map(shifts)))
    said = cli("monitor", "v", "--by", "month")
    cli("report", "-o", tmp_path / "report.html")
    with fstore.connect(folder) as store:
        return tmp_path / "report.html", store.sql("FROM fe_snapshots()").df(), said


def assert_shows(page, snapshot, least=5):
    """Each row of the table has the figures of these rows of `fe_snapshots()`."""
    cells = "row => [row.firstChild.textContent, [...row.querySelectorAll('[data-metric]')].map(c => c.textContent)]"
    shown = dict(page.locator(".feature > summary").evaluate_all(f"rows => rows.map({cells})"))
    assert len(snapshot) >= least
    for row in snapshot.itertuples():
        missing, mean, psi, unseen, outside, strength = shown[f"{row.stage}.{row.feature}"]
        for text, rate in ((missing, row.missing_rate), (unseen, row.unseen_rate), (outside, row.out_of_range_rate)):
            assert float(text.rstrip("%") or "nan") == pytest.approx(100 * rate, abs=0.051, nan_ok=True)
        for text, value in ((mean, row.mean), (psi, row.psi), (strength, row.auc)):
            wanted = pytest.approx(value, rel=6e-4, abs=1e-5, nan_ok=True)
            assert float(text.replace(",", "") or "nan") == wanted


def test_every_figure_is_of_the_chosen_snapshot(year):
    path, snapshots, _ = year
    with opened(path) as page:
        for month, select in (("2024-02", "#feature-snapshot"), ("2024-08", "#snapshot")):
            page.select_option(select, month)
            own = snapshots[snapshots.period == month]
            assert_shows(page, own)
            assert (
                page.locator(".message").inner_text()
                == own.query("stage == 'input' and feature == 'age'").message.item()
            )
        trend = page.locator(".feature[open] figure", has_text="Drift (PSI)")
        assert trend.locator(".x-label").last.text_content() == "2024-08"
        assert trend.locator(".legend span").all_text_contents() == ["threshold", "has a problem", "2024-08"]
        assert trend.locator("title").nth(2).text_content().startswith("2024-03: ")
        trend.locator("[data-snapshot='3']").click()
        assert_shows(page, snapshots[snapshots.period == "2024-04"])
        assert trend.locator(".chosen").get_attribute("x") == trend.locator("[data-snapshot='3']").get_attribute("x")
        page.select_option("#timeline", "By run")
        assert_shows(page, snapshots[snapshots.period.isna()])


def test_problems_are_said_once_worst_first_and_their_links_survive_a_reload(year):
    path, _, said = year
    assert said.stderr.startswith("input.age (and output) drifted in 2024-03, the worst of 3 periods: PSI is")
    assert (said.stderr.count(".age"), said.stdout.count("2024-")) == (1, len(MONTHS))
    with opened(path) as page:
        assert page.locator("#wrong a").all_text_contents()[:2] == ["input.age (and output)", "input.color"]
        for at, month in ((1, "2024-05"), (0, "2024-03")):
            problem = page.locator(".problem").nth(at).inner_text()
            page.locator("#wrong a").nth(at).click()
            page.reload()
            assert page.input_value("#snapshot") == month
            assert page.locator(".message").inner_text() in problem
            assert 0 < page.locator(".feature[open]").bounding_box()["y"] < 900


def test_the_filter_the_keyboard_and_the_explanations(year):
    with opened(year[0]) as page:
        page.select_option("#snapshot", "2024-08")
        for text, names in ((" Input.age ", ["input.age"]), ("weaker", ["output.age"]), ("nothing", [])):
            page.fill("#filter", text)
            assert page.locator(".feature:visible .name").all_text_contents() == names
        page.fill("#filter", "")
        page.locator("summary", has_text="output.id").press("Enter")
        assert page.locator(".message").inner_text().startswith("Not judged for drift: keys")
        assert "population stability index" in page.locator("#glossary").text_content()
        page.set_viewport_size({"width": 1280, "height": 150})
        for _ in range(5):
            page.keyboard.press("Shift+Tab")
            head, focus = (page.locator(own).bounding_box() for own in (".head", ":focus"))
            assert focus["y"] >= head["y"] + head["height"] - 1


def test_a_features_page_opens_on_its_own_worst_month_with_its_input(year):
    path, snapshots, _ = year
    with opened(path) as page:
        for feature, source, month in (("color_red", "color", "2024-05"), ("age", "age", "2024-03")):
            page.goto(f"{path.as_uri()}#/feature?view=v&name={feature}")
            page.locator("#drift", has_text=f"Drift in {month} drifted").wait_for()
            assert page.locator(".feature .name").all_text_contents() == [f"input.{source}", f"output.{feature}"]
            assert_shows(page, snapshots.query("period == @month and feature in (@feature, @source)"), least=2)


def test_the_month_named_as_worst_is_the_worst_of_what_is_named(feed, people, cli, tmp_path):
    def month(name, missing, shift, new):
        rows = people(seed=len(name))
        ages = (rows.age + shift).where(rows.index >= missing)
        return rows.assign(month=name, age=ages, color=rows.color.where(rows.index >= new, "teal"))

    base = people(2000)
    folder = feed(base.assign(month="", age=base.age.where(base.index >= 400)))
    cli("materialize")
    feed(pd.concat([month("a", 0, 0, 21), month("bb", 80, 9, 22), month("ccc", 330, 0, 200)]))
    cli("monitor", "v", "--by", "month")
    cli("report", "-o", tmp_path / "report.html")
    with fstore.connect(folder) as store, opened(tmp_path / "report.html") as page:
        problems = rows_of(page, "#wrong .problem")
        assert len(problems) > 2
        for status, subject, message in problems:
            metric = {"drifted": "psi", "unseen": "unseen_rate", "weaker": "-auc"}[status]
            stage, name = subject.removesuffix(" (and output)").split(".")
            for own in [stage, *["output"] * subject.endswith("(and output)")]:
                [(worst,)] = store.sql(
                    f"SELECT arg_max(period, {metric}) FROM fe_snapshots() WHERE stage = '{own}' AND feature = '{name}'"
                ).fetchall()
                assert re.match(r"\w+", message)[0] == worst, subject


def test_the_months_problems_stand_until_a_refit(year, feed, people, cli):
    path, _, _ = year
    feed(people(2000).assign(month="2023-12"))
    for command in (["monitor", "v"], ["materialize"]):
        cli(*command)
        cli("report", "-o", path)
        with opened(path) as page:
            assert "2024-03, the worst of 3 periods" in page.locator("#wrong .problem").first.inner_text()
    feed(people(2000, seed=1).assign(month="2024-09"))
    cli("materialize", "--refit")
    cli("report", "-o", path)
    with opened(path) as page:
        assert page.locator("#wrong h2").inner_text().startswith("No problems")


def test_every_charts_values_can_be_had_by_keyboard_and_are_the_catalogues(year, project):
    path, snapshots, _ = year
    with fstore.connect(project({})) as store:
        taken = {one.period: one for one in stored(store._session.catalog, "v")}
    readings = [
        next(one for one in taken[month].features if (one["stage"], one["feature"]) == ("input", "age"))
        for month in MONTHS
    ]
    months = snapshots[snapshots.period.notna()].set_index(["stage", "feature", "period"])
    age = months.loc["input", "age"]

    def numbers(texts):
        return [float(text.replace(",", "").rstrip("%")) for text in texts]

    def close(values):
        return pytest.approx(list(values), rel=6e-4, abs=1e-5)

    with opened(path) as page:
        page.set_viewport_size({"width": 390, "height": 800})

        def values(title, within=".feature[open]"):
            summary = page.locator(within).get_by_label(f"Values of {title}")
            summary.press("Enter")
            assert summary.locator("..").locator("table").is_visible()
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
            return list(zip(*rows_of(summary.locator("..")), strict=True))

        labels, psi, statuses = values("Drift (PSI)")
        assert (list(labels), numbers(psi), list(statuses)) == (MONTHS, close(age.psi), list(age.status))
        assert numbers(values("Missing")[1]) == close(100 * age.missing_rate)
        _, least, *quartiles, most = values("Quartiles and range")
        sides = [readings[-1]["was"], *readings]  # the reference, and then each month
        assert (numbers(least), numbers(most)) == (close(s["min"] for s in sides), close(s["max"] for s in sides))
        for shown, side in zip(zip(*quartiles, strict=True), sides, strict=True):
            assert numbers(shown) == close(side["box"][1:-1])
        bins, before, now = values("Distribution")
        shares = np.array([numbers(before), numbers(now)]) / 100
        assert (len(set(bins)), list(shares.sum(axis=1))) == (len(bins), pytest.approx([1, 1], abs=0.01))
        counts = np.array([readings[MONTHS.index(page.input_value("#snapshot"))]["bins"][s] for s in ("before", "now")])
        assert shares == pytest.approx(counts[:, counts.any(axis=0)] / counts.sum(axis=1, keepdims=True), abs=6e-4)
        assert numbers(values("Rows", ".overview")[1]) == list(age.rows)
        for key, *cells in zip(*values("Drift (PSI), furthest first", ".overview"), strict=True):
            assert numbers(cells) == close(months.loc[tuple(key.split("."))].psi)
        names, _, auc = values("AUC with the label", ".overview")
        assert numbers(auc) == close(months.loc["output", name, "2024-03"].auc for name in names)


def test_a_link_to_the_top_problem_scrolls_to_it_each_time(year):
    with opened(year[0]) as page:
        page.set_viewport_size({"width": 1280, "height": 500})
        row = page.locator("summary", has_text="input.age")
        for _ in range(3):
            page.evaluate("scrollTo(0, 0)")
            expect(row).not_to_be_in_viewport(timeout=60_000)
            page.locator("#wrong a").first.click()
            expect(row).to_be_in_viewport(timeout=60_000)


def test_a_replay_of_the_past_is_stale_only_as_of_its_own_time(project, cli, tmp_path):
    view = "-- @entity k\n-- @timestamp day\n-- @ttl 2 days\nCREATE VIEW v AS SELECT 1 AS k, DATE '2013-12-30' AS day;"
    project({"sql/v.sql": view})
    for as_of, said in (("2013-12-31", "No problems"), ("2014-01-09", "The newest row is 10 days old")):
        cli("materialize", "--online", "--full", "--as-of", as_of)
        cli("report", "-o", tmp_path / "report.html")
        with opened(tmp_path / "report.html") as page:
            assert said in page.locator("#wrong").inner_text()


def test_it_reads_on_a_phone(year):
    path, snapshots, _ = year
    with opened(path) as page:
        for width in (390, 600):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator(".problem > :last-child").first.bounding_box()["width"] > 0.8 * width
            assert page.locator(".name").evaluate_all("all => all.every(name => name.scrollWidth <= name.clientWidth)")
            assert page.locator(".head").is_hidden()
            assert_shows(page, snapshots[snapshots.period == "2024-03"])


def test_it_leads_with_what_is_wrong_and_draws_it(feed, people, cli, tmp_path):
    feed(people(), "check age: missing_rate < 0.05")
    cli("materialize")
    feed(people(age=people().age.where(lambda age: age > 35)), "check age: missing_rate < 0.05")
    cli("materialize", status=3)
    cli("report", "-o", tmp_path / "report.html")
    with opened(tmp_path / "report.html") as page:
        assert page.locator(".problem").first.inner_text().split()[:2] == ["failed", "input.age"]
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
        assert MARKUP in feature.locator("summary.line").inner_text()
        assert any(hint.startswith("<b>b</b>: ") for hint in feature.locator("title").all_text_contents())
        assert page.locator("img, .features a, .features b").count() == 0


def test_300_features_are_filtered_and_drawn_on_demand(project, cli, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 300))).add_prefix("x")
    folder = project({"sql/v.sql": "CREATE VIEW v AS SELECT fe_scale(*) FROM 't.parquet';"})
    for shift in (0, 3):
        rows.assign(x217=rows.x217 + shift).to_parquet(folder / "t.parquet")
        cli("materialize")
    cli("report", "v", "-o", tmp_path / "report.html")
    with opened(tmp_path / "report.html") as page:
        assert page.locator("#wrong a").all_text_contents() == ["input.x217 (and output)"]
        page.locator("#filter").fill("input.x299")
        page.locator(".feature:visible > summary").click()
        assert "Distribution" in drawn(page.locator(".feature:visible"))


def test_there_must_be_something_to_report(feed, people, cli, tmp_path):
    feed(people())
    assert "Run fstore materialize" in cli("report", "-o", tmp_path / "report.html", status=1).stderr
    cli("fit")
    assert "no view named w" in cli("report", "w", "-o", tmp_path / "report.html", status=1).stderr
    assert not (tmp_path / "report.html").exists()
