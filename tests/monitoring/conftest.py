import numpy as np
import pandas as pd
import pytest

VIEW = """-- @entity id
-- @label churned
{tags}
CREATE VIEW v AS SELECT id, churned, fe_scale(fe_impute(age)), fe_onehot(color) FROM people;
"""


@pytest.fixture
def people():
    """Rows in which age predicts the label: `people(rows, seed, age=None)`."""

    def draw(rows=400, seed=0, **changed):
        random = np.random.default_rng(seed)
        age, color = random.normal(40, 10, rows).round(1), random.choice(["blue", "red"], rows)
        churned = age + random.normal(0, 8, rows) > 45
        return pd.DataFrame({"id": range(rows), "age": age, "color": color, "churned": churned} | changed)

    return draw


@pytest.fixture
def feed(project):
    """Write the source of the view `v`, and its tags. Returns the project's folder."""

    def write(rows, *tags):
        view = VIEW.format(tags="\n".join(f"-- @{tag}" for tag in tags) or "--")
        sources = '[sources]\npeople = "people.csv"\n'
        return project({"sql/v.sql": view, "fstore.toml": sources, "people.csv": rows.to_csv(index=False)})

    return write
