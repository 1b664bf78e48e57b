import re


def test_show_says_what_was_kept_and_why(project, cli):
    project(
        {
            "t.csv": "visits,floor,year,y\n1,5,7,no\n2,1,7,no\n8,4,7,yes\n9,2,7,yes\n",
            "sql/v.sql": "-- @label y\nCREATE VIEW v AS FROM fe_select_kbest('t.csv', k := 1);",
        }
    )
    cli("fit")
    lines = [re.split(r"\s{2,}", line.strip()) for line in cli("show", "v").stdout.splitlines()]
    assert lines[-6:] == [
        ["task", "classification"],
        ["kept", "visits"],
        ["dropped", "floor, year"],
        ["kept visits", "f 98 ranks 1, in the best 1"],
        ["dropped floor", "f 0 ranks 2, outside the best 1"],
        ["dropped year", "no f: it is constant, or has too few values"],
    ]


def test_show_stays_short_for_a_wide_table(project, cli):
    columns = ", ".join(f"i * {n} AS c{n}" for n in range(200))
    project({"sql/v.sql": f"CREATE VIEW v AS FROM fe_select_variance((SELECT {columns} FROM range(3) r(i)));"})
    cli("fit")
    learned = cli("show", "v").stdout.rpartition("fe_select_variance")[2]
    assert len(learned.splitlines()) < 30
    assert "dropped c0" in learned
    assert "fe_state" in learned
