"""The server's pages, in a real browser."""

import json

import pytest

from browser import opened

SQL = """
-- @entity id
CREATE VIEW goods AS SELECT id, price FROM shop;

CREATE VIEW ranked AS SELECT rank() OVER (ORDER BY price) AS place FROM shop;

CREATE VIEW weights AS SELECT fe_minmax(fe_impute(weight)) AS heavy FROM shop;"""


@pytest.fixture
def folder(project, cli):
    shop = "id,price,weight\n1,1,2\n2,2,\n3,4,6\n"
    folder = project({"fstore.toml": "[sources]\nshop = 's.csv'", "s.csv": shop, "sql/v.sql": SQL})
    cli("materialize", "--online")
    return folder


def reply(page, form):
    page.locator(f"#{form} button", has_text="Send").click()
    return json.loads(page.locator(f"#{form} .reply pre").inner_text())


def test_a_request_is_sent_and_explained_after_the_token_is_given(folder, server, monkeypatch):
    monkeypatch.setenv("FSTORE_TOKEN", "open-sesame")
    with server(folder) as client, opened(str(client.base_url), expected=["401"]) as page:
        for path in ("/", "/docs", "/pages/goods"):
            refusal = client.get(path, headers={"Accept": "text/html"})
            assert (refusal.status_code, "goods" in refusal.text) == (401, False)
        assert client.post("/explain/weights?feature=heavy", json={"rows": []}).status_code == 401

        page.locator("input").fill("wrong")
        page.keyboard.press("Enter")
        page.get_by_text("That is not the token.").wait_for()
        page.locator("input").fill("open-sesame")
        page.keyboard.press("Enter")
        page.locator("#search").wait_for()

        page.goto(f"{client.base_url}/docs")
        assert "POST /apply/{view}" in page.locator("#routes").inner_text()
        page.locator("#api-view").select_option("weights")
        page.locator("#apply h3", has_text="weights").wait_for()
        page.locator("#apply textarea").fill(json.dumps({"rows": [{"weight": None}]}))
        assert reply(page, "apply")["rows"] == [{"heavy": 0.5}]
        page.get_by_role("button", name="Explain").click()
        assert "mean: 4" in page.locator("#apply .reply table").inner_text()

        page.locator("#api-view").select_option("goods")
        assert reply(page, "lookup")["rows"] == [{"id": 1, "price": 1}]
        page.locator("#api-view").select_option("ranked")
        page.get_by_text("cannot").wait_for()
        assert page.locator("#apply").count() == 0


def test_the_pages_follow_the_catalogue_and_the_host_rule(folder, server, project, cli):
    with server(folder) as client:
        assert client.get("/", headers={"Host": "example.test"}).status_code == 403
        assert client.get("/pages/nothing").status_code == 404
        for feature, row, cause in (("hevy", {"weight": 1}, "Did you mean heavy"), ("heavy", {}, "have no fields")):
            assert cause in client.post(f"/explain/weights?feature={feature}", json={"rows": [row]}).json()["detail"]
        project({"sql/more.sql": "-- Twice the price.\nCREATE VIEW doubled AS SELECT 2 * price AS twice FROM shop;"})
        cli("fit")
        assert "Twice the price." in client.get("/").text
        assert client.get("/pages/doubled").json()["fields"] == [["price", "BIGINT"]]
