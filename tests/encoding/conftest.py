import pytest

import real_data


@pytest.fixture
def penguins(store):
    """Alternate birds, as the tables `train` and `test` and as two frames."""
    birds = real_data.penguins().rename_axis("id").reset_index()
    halves = birds[::2].reset_index(drop=True), birds[1::2].reset_index(drop=True)
    store.register("train", halves[0])
    store.register("test", halves[1])
    return halves


@pytest.fixture
def applied(store):
    """Fit a select list to `train` as the view `v`, and return what it makes of `test`."""

    def run(items):
        store.sql(f"CREATE OR REPLACE VIEW v AS SELECT {items} FROM train")
        return store.sql("FROM fe_apply(v, test)").df().astype(float)

    return run
