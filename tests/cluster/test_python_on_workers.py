import pytest

import fstore
from fstore_plugins.models.onnx_model import Onnx

SIGMOID = Onnx.example.split("'")[3]


def test_workers_run_functions_and_models(project, cli, dask):
    view = f"""CREATE MACRO more(x) AS boost(x) + 1;
        CREATE VIEW v AS
        SELECT more(x) AS boosted, fe_onnx(x, model := from_base64('{SIGMOID}')) AS chance,
               fe_sklearn(x, target := y, estimator := 'sklearn.linear_model.Ridge') AS line
        FROM 't.csv'"""
    folder = project(
        {
            "t.csv": "x,y\n" + "".join(f"{at / 8},{at % 7}\n" for at in range(40)),
            "functions/boost.py": "import fstore\n@fstore.function\ndef boost(x: float) -> float:\n    return x * 2\n",
            "sql/v.sql": view,
        }
    )
    cli("fit")
    with fstore.connect(folder) as store:
        wanted = store.sql("FROM v").df().to_numpy()
        cli("materialize", *dask)
        assert store.sql("FROM fe_stored(v)").df().to_numpy() == pytest.approx(wanted, rel=1e-6)
