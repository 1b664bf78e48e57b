import pytest
from sklearn.datasets import load_breast_cancer


@pytest.fixture(scope="session")
def tumours():
    frame = load_breast_cancer(as_frame=True).frame.iloc[:, [0, 1, 3, 6, 14, 30]]
    return frame.set_axis(["radius", "texture", "area", "concavity", "noise", "y"], axis=1)


@pytest.fixture
def on_new_rows(store):
    """Fit a select list to one frame as the view `v`, and return what it makes of another."""

    def run(items, train, test):
        store.register("train", train)
        store.sql(f"CREATE OR REPLACE VIEW v AS SELECT {items} FROM train")
        return store.apply("v", test).df()

    return run
