"""What `@check` and `@fallback` let through, offline and online."""

import pytest

import fstore

CHECK = "check age: missing_rate < 0.05"


def served(folder):
    """The stored ages, and the first person's in the online store."""
    with fstore.connect(folder) as store:
        return list(store.sql("FROM fe_stored(v)").fetchnumpy()["age"]), store.online("v", [{"id": 0}])[0]["age"]


def ask(folder, query):
    with fstore.connect(folder) as store:
        return store.sql(query).fetchall()


def test_a_blank_imputed_input_is_held_back(feed, people, cli):
    folder = feed(people(), CHECK)
    cli("materialize", "--online")
    good = served(folder)
    feed(people(age=None), CHECK)
    for _ in range(2):
        said = cli("materialize", "--online", status=3).stderr
        assert "input.age: sql/v.sql:3: missing_rate < 0.05 does not hold: missing_rate is 1 (0 in v@1)." in said
        assert served(folder) == good
    assert len(list((folder / ".fstore/data").iterdir())) == 1
    assert ask(folder, "SELECT DISTINCT stage, feature, kind FROM fe_snapshots() WHERE status = 'failed'") == [
        ("input", "age", "held back")
    ]
    with fstore.connect(folder) as store, pytest.raises(fstore.CheckFailedError, match=r"input\.age"):
        store.materialize()
    feed(people(seed=1), CHECK)
    cli("materialize", "--online")
    assert served(folder) != good


@pytest.mark.parametrize("broken", [lambda rows: rows.assign(age=None), lambda rows: rows.drop(columns="age")])
def test_a_fallback_is_published_as_degraded(feed, people, cli, broken):
    folder = feed(people(), CHECK, "fallback age: -9")
    cli("materialize", "--online")
    assert -9 not in served(folder)[0]
    feed(broken(people()), CHECK, "fallback age: -9")
    assert "Published with -9 in the place of age" in cli("materialize", "--online", status=3).stderr
    assert served(folder) == ([-9] * 400, -9)
    assert ask(folder, "SELECT status FROM fe_runs() WHERE kind = 'materialize'") == [("ok",), ("degraded",)]
    cli("materialize", status=3)


def test_a_fallback_covers_only_its_own_feature(feed, people, cli):
    tags = CHECK, "check input.color: unseen_rate < 0.1", "fallback age: 0"
    folder = feed(people(), *tags)
    cli("materialize", "--online")
    good = served(folder)
    feed(people(age=None, color="teal"), *tags)
    assert "input.color" in cli("materialize", "--online", status=3).stderr
    assert served(folder) == good


def test_a_refit_is_held_to_the_published_reference(feed, people, cli):
    folder = feed(people(), "check input.age: psi < 0.25")
    cli("materialize")
    feed(people(age=12 * people().age), "check input.age: psi < 0.25")
    assert "against v@1" in cli("materialize", "--refit", status=3).stderr
    with fstore.connect(folder) as store:
        assert store.version("v").ref == "v@1"


def test_a_view_is_not_run_on_one_that_failed(feed, project, people, cli):
    feed(people(), CHECK)
    folder = project({"sql/w.sql": "CREATE VIEW w AS SELECT fe_minmax(age) FROM v;"})
    cli("materialize")
    good = ask(folder, "FROM fe_stored(w)")
    feed(people(age=None), CHECK)
    assert "not run, since v failed" in cli("materialize", "w", status=3).stderr
    assert ask(folder, "FROM fe_stored(w)") == good


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ("output.age: missing_rate = 0", 0),
        ("input.age: imputed_rate < 0.5", 3),
        ("*: missing_rate = 0", 3),
        ("* EXCLUDE (age): missing_rate = 0", 0),
        ("color: mean > 0", 3),
        ("color: rows_ratio > 0.9", 3),
    ],
)
def test_what_a_check_covers(feed, people, cli, check, status):
    feed(people())
    cli("materialize")
    feed(people(300, age=None), f"check {check}")
    cli("materialize", status=status)


@pytest.mark.parametrize(
    ("tag", "said"),
    [
        ("check agee: psi < 1", "agee, which is not an input or an output of the view. Did you mean age?"),
        ("check age: mising_rate < 1", "Did you mean missing_rate?"),
        ("check age: psi", "needs a condition"),
        ("check age psi < 1", "needs a feature, a colon and then SQL"),
        ("fallback color_red: 0.5", "does not fit"),
        ("fallback *: 0", "needs a feature's name"),
    ],
)
def test_a_mistaken_tag_stores_nothing(feed, people, cli, tag, said):
    folder = feed(people(), tag)
    message = cli("materialize", status=1).stderr
    assert "sql/v.sql:3" in message
    assert said in message
    assert ask(folder, "FROM fe_versions()") == []
