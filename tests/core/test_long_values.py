"""A long list of constant rows is one token, which must mean what its tokens would."""

from fstore.frontend.tokens import canonical, parse, text

ROWS = ", ".join(f"({at}, 'it''s ({at})', -1.5e3, NULL, DATE '2024-01-01')" for at in range(600))


def test_it_is_one_token_with_the_same_text_and_signature():
    nodes = parse(f"FROM (VALUES {ROWS}) t WHERE x")
    assert [token.kind for token in nodes[1].nodes] == ["word", "rows"]
    assert text(nodes) == f"FROM (VALUES {ROWS}) t WHERE x"
    assert canonical(nodes[1].nodes[1:]) == canonical(parse(ROWS))


def test_rows_within_a_string_or_a_comment_stay_there():
    assert [token.value for token in parse(f"SELECT $$VALUES {ROWS}$$ -- VALUES {ROWS}")] == [
        "SELECT",
        f"VALUES {ROWS}",
    ]


def test_operators_and_views_read_it(store):
    query = f"SELECT fe_minmax(a), b FROM (VALUES {ROWS}) t(a, b)"
    store.sql(f"CREATE VIEW v AS {query}")
    longer = f"SELECT fe_minmax(a) FROM (VALUES {ROWS}, (599 * 2, '', 0, 0, NULL)) t(a)"
    assert store.sql(query).fetchall()[-1] == store.sql("FROM v").fetchall()[-1] == (1.0, "it's (599)")
    assert store.sql(longer).fetchall()[-2:] == [(0.5,), (1.0,)]
