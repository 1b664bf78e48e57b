"""The server's pages, in a real browser."""

import json
import re

import pytest

import fstore
from browser import opened, rows_of

BIG = 2**53 + 1
SHOP = f"id,price,weight,priced_at\n{BIG},1,2,2024-01-03\n2,2,,2024-01-02\n3,4,6,2024-01-01\n"
ORDERS = f"id,count,placed\n{BIG},2,2024-01-01\n"
SETTINGS = "[sources]\nshop = { path = 's.csv', key = ['id'], push = true }\norders = 'o.csv'\n"
SQL = """
-- @entity id
-- @timestamp priced_at
CREATE VIEW goods AS SELECT id, priced_at, price FROM shop;

CREATE VIEW bills AS SELECT id, count * price AS total FROM fe_history(orders, goods, as_of := placed);

CREATE VIEW ranked AS SELECT count(*) AS n FROM shop;

CREATE VIEW weights AS SELECT fe_minmax(fe_impute(weight)) AS heavy FROM shop;"""


@pytest.fixture
def folder(project, cli):
    folder = project({"fstore.toml": SETTINGS, "s.csv": SHOP, "o.csv": ORDERS, "sql/v.sql": SQL})
    cli("materialize", "--online")
    return folder


def go(page, address, ready):
    page.evaluate("address => { location.hash = address; }", address)
    page.locator("main:not([inert])").locator(ready).first.wait_for()


def send(page, form, button, **typed):
    """Type into a form's fields, press a button, and return the reply."""
    for name, text in typed.items():
        page.locator(f"#{form} input[name={name}]").fill(str(text))
    page.locator(f"#{form}").get_by_role("button", name=button).click()
    (reply := page.locator(f"#{form} .reply > div")).wait_for()
    return reply


def answer(reply):
    return dict(rows_of(reply.locator(".answer")))


def test_examples_come_from_stored_rows_only_with_the_token(folder, server, monkeypatch):
    monkeypatch.setenv("FSTORE_TOKEN", "open-sesame")
    with server(folder) as client, opened(str(client.base_url), expected=["401"]) as page:
        for path in ("/", "/docs", "/status", "/pages", "/pages/goods", "/forms/views/goods", "/forms/sources/shop"):
            refusal = client.get(path, headers={"Accept": "text/html"})
            assert (refusal.status_code, "goods" in refusal.text, str(BIG) in refusal.text) == (401, False, False)
        assert client.post("/explain/weights?feature=heavy", json={"rows": []}).status_code == 401

        page.locator("input").fill("wrong")
        page.keyboard.press("Enter")
        page.get_by_text("That is not the token.").wait_for()
        page.locator("input").fill("open-sesame")
        page.keyboard.press("Enter")
        page.locator("#search").wait_for()

        page.goto(f"{client.base_url}/docs")
        assert "POST /apply/{view}" in page.locator("#routes").inner_text()
        go(page, "#/api?view=bills", "#apply")
        reply = send(page, "apply", "Send")
        assert "Answered by bills@1 found" in reply.inner_text()
        assert answer(reply) == {"id": str(BIG), "total": "2"}
        assert f'"id":{BIG}' in reply.locator("pre").text_content()
        page.locator("#api-view").select_option("goods")
        page.locator("#lookup").wait_for()
        assert answer(send(page, "lookup", "Look up")) == {"id": str(BIG), "priced_at": "2024-01-03", "price": "1"}
        assert "not_found" in send(page, "lookup", "Look up", id=BIG - 1).inner_text()
        page.locator("#api-view").select_option("ranked")
        page.get_by_text("cannot").wait_for()
        assert page.locator("#apply").count() == 0


def test_explain_gives_the_served_value_and_says_where_offline_differs(folder, server, project):
    with server(folder) as client, opened(str(client.base_url), expected=["422"]) as page:
        go(page, "#/push", "#push")
        assert "Correct the marked fields" in send(page, "push", "Push").inner_text()
        assert "the source's key" in page.locator("#push input[name=id] + .fault").inner_text()
        assert answer(send(page, "push", "Push", id=BIG + 2, price=7, priced_at="2024-02-01"))["rows"] == "1"
        with fstore.connect(folder) as store:
            assert store.sql(f"SELECT price FROM shop WHERE id = {BIG + 2}").fetchall() == [(7,)]

        go(page, "#/api?view=bills", "#apply")
        page.get_by_label("Feature to explain").select_option("total")
        assert answer(send(page, "apply", "Send", id=BIG + 2, count=3, placed="2030-01-01"))["total"] == "21"
        reply = send(page, "apply", "Explain")
        assert (rows_of(reply)[-1][1], reply.locator("b").inner_text()) == ("21", "bills@1")
        assert "offline gives the same" in reply.inner_text()

        project({"s.csv": SHOP.replace("3,4,6", "3,5,6")})  # which is not loaded
        assert answer(send(page, "apply", "Send", id=3))["total"] == "12"
        steps = {row[0]: row[1:3] for row in rows_of(send(page, "apply", "Explain"))}
        assert steps["count"] == ["3", "the same"]
        assert steps["price"][0] == "4 differs"
        assert steps["price"][1].startswith("5 The row of goods for id = 3")
        assert steps["count * price AS total"] == ["12 differs", "15"]


def test_the_pages_follow_an_edit_and_any_version_can_be_tried(folder, server, project, cli):
    with server(folder) as client, opened(str(client.base_url)) as page:
        go(page, "#/view?name=weights", "#sql:has-text('weights@1')")
        cli("promote", "weights@1", "prod")
        project({"sql/v.sql": SQL.replace("fe_minmax(fe_impute(weight))", "price * 10")})
        go(page, "#/view?name=weights", "#sql:has-text('edited since')")
        cli("materialize", "--online")
        page.locator("nav a", has_text="weights").click()
        page.locator("#sql:has-text('weights@2')").wait_for()
        assert "price * 10" in page.locator("#sql").text_content()
        assert "edited since" not in page.locator("#sql").text_content()

        go(page, "#/api?view=weights", "#apply input[name=price]")
        assert answer(send(page, "apply", "Send", price=2)) == {"heavy": "20"}
        page.locator("#api-ref").select_option("weights@prod")
        reply = send(page, "apply", "Send", weight="")
        assert (answer(reply), reply.locator("b").inner_text()) == ({"heavy": "0.5"}, "weights@1")
        assert "mean: 4" in send(page, "apply", "Explain").inner_text()

        # A version whose history is not loaded yet is not the one that a bare name serves.
        project(
            {
                "sql/v.sql": SQL.replace("priced_at, price", "priced_at, price + 1 AS price").replace(
                    "count * price", "price"
                )
            }
        )
        cli("materialize")
        go(page, "#/api?view=bills", "h2:has-text('gives bills@1')")
        assert "This form was made for" not in send(page, "apply", "Send", count=1).inner_text()


def test_the_status_page_says_what_the_command_does(folder, server, project, cli):
    def words(text):
        return re.sub(r"\d+ (second|minute)s ago", "just now", " ".join(text.split()))

    def assert_same(page, status):
        said = words(cli("status", status=status).stdout)
        rows = [" ".join(row) for row in rows_of(page.locator("#status"))]
        problems = page.locator("#status li").all_inner_texts()
        assert len(rows) > 1
        assert [text for text in map(words, [*rows, *problems]) if text not in said] == []
        return problems

    cli("promote", "bills@1", "prod")
    with server(folder) as client, opened(str(client.base_url)) as page:
        page.get_by_role("link", name="Status").click()
        page.locator("#status h2", has_text="Nothing to act on").wait_for()
        assert assert_same(page, 0) == []
        project({"sql/v.sql": "-- @check price: max < 2" + SQL})
        cli("materialize", "goods", status=3)
        page.get_by_text("Check again").click()
        page.locator("#status h2", has_text=re.compile("^To act on")).wait_for()
        [problem] = assert_same(page, 3)
        assert problem.startswith("the last run of goods@1 failed")


def test_a_replica_of_a_team_store_has_the_pages_with_no_sql_and_no_source(team, project, cli, server, tmp_path):
    settings = SETTINGS + team.settings
    folder = project({"fstore.toml": settings, "s.csv": SHOP, "o.csv": ORDERS, "sql/v.sql": SQL})
    cli("materialize", "--online")
    project({"s.csv": SHOP + "4,8,1,2024-01-01\n"})
    cli("materialize", "--online", "--refit")
    cli("promote", "bills@2", "prod")
    (replica := tmp_path / "replica").mkdir()
    (replica / "fstore.toml").write_text(settings)
    with fstore.connect(folder) as store, server(replica) as client, opened(str(client.base_url)) as page:
        go(page, "#/view?name=goods", "#sql:has-text('SQL of goods@2')")
        runs = store.sql("SELECT kind, version, rows FROM fe_runs() WHERE view = 'goods' ORDER BY finished_at DESC")
        shown = [
            re.search(r"(\w+) @(\d+) .*UTC, (\d+) row", text) for text in page.locator(".runs li").all_inner_texts()
        ]
        assert [(run[1], int(run[2]), int(run[3])) for run in shown if run] == [r for r in runs.fetchall() if r[2]]
        assert [text.split()[0] for text in page.locator(".version > summary").all_inner_texts()] == [
            "goods@2",
            "goods@1",
        ]
        assert f"All {len(store.views())} views" in page.locator("header").inner_text()

        go(page, "#/feature?view=weights&name=heavy", ".feature-page")
        [(mean,)] = store.sql("SELECT value::DOUBLE FROM fe_state(weights) WHERE name = 'statistics'").fetchall()
        assert f"mean: {mean:g}" in page.locator(".feature-page").inner_text()

        go(page, "#/push", "#push")
        assert answer(send(page, "push", "Push", id=9, price=7, weight="", priced_at="2024-02-01"))["rows"] == "1"
        go(page, "#/api?view=bills&ref=bills@prod&explained=total", "#apply")
        assert answer(send(page, "apply", "Send", id=9, count=3, placed="2030-01-01"))["total"] == "21"
        reply = send(page, "apply", "Explain")
        assert (rows_of(reply)[-1][1], reply.locator("b").inner_text()) == ("21", "bills@2")
        assert "could not be compared with offline" in reply.inner_text()


SLOW = """
import pathlib
import time

import fstore


@fstore.function
def slowly(x: int) -> int:
    if x == 99:
        pathlib.Path({folder!r}, "started").touch()
        deadline = time.monotonic() + 120
        while not pathlib.Path({folder!r}, "go on").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
    return x
"""


def test_a_slow_explain_holds_up_nothing_and_overwrites_nothing(folder, server, project, cli, tmp_path):
    slow = "CREATE VIEW slow AS SELECT slowly(price) AS same FROM shop;"
    project({"functions/slow.py": SLOW.format(folder=str(tmp_path)), "sql/slow.sql": slow})
    cli("fit")
    with server(folder) as client, opened(str(client.base_url), expected=["422"]) as page:
        try:
            go(page, "#/api?view=slow", "#apply")
            page.locator("#apply input").fill("99")
            page.get_by_role("button", name="Explain").click()
            for _ in range(1200):
                if (tmp_path / "started").exists():
                    break
                page.wait_for_timeout(50)
            assert (tmp_path / "started").exists()
            page.locator("nav a", has_text="goods").click()
            page.locator("#sql:has-text('goods@1')").wait_for()
            page.go_back()
            assert page.locator("#apply input").input_value() == "99"

            assert "Correct the marked fields" in send(page, "apply", "Send", price="dear").inner_text()
            assert page.locator("#apply input + .fault").inner_text().startswith("price was BIGINT at fit, and is text")
            assert answer(send(page, "apply", "Send", price=5)) == {"same": "5"}
            assert page.locator("#apply input + .fault").inner_text() == ""
            with page.expect_response(lambda response: "/explain/" in response.url) as explained:
                (tmp_path / "go on").touch()
            assert json.loads(explained.value.text())["steps"][-1]["value"] == "99"
            page.evaluate("ask('health')")  # by when the page has had that reply
            assert answer(page.locator("#apply .reply")) == {"same": "5"}
        finally:
            (tmp_path / "go on").touch()


def test_the_pages_keep_the_host_rule_and_name_what_is_wrong(folder, server, project, cli):
    with server(folder) as client:
        assert client.get("/", headers={"Host": "example.test"}).status_code == 403
        assert client.get("/pages/nothing").status_code == 404
        for feature, row, cause in (("hevy", {"weight": 1}, "Did you mean heavy"), ("heavy", {}, "have no fields")):
            assert cause in client.post(f"/explain/weights?feature={feature}", json={"rows": [row]}).json()["detail"]
        project({"sql/more.sql": "-- Twice the price.\nCREATE VIEW doubled AS SELECT 2 * price AS twice FROM shop;"})
        cli("fit")
        project({"sql/half.sql": "CREATE VIEW unfinished AS SELECT ('"})
        assert "Twice the price." in client.get("/").text
