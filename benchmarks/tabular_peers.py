"""The Tabular workload without fstore: `python tabular_peers.py PEER` in the folder of events.parquet."""

import sys

SCALED = [f"x{index}" for index in range(8)]
BINNED = ["b0", "b1"]
TEXTS = [f"c{index}" for index in range(5)]
DECILES = [step / 10 for step in range(1, 10)]


def pipeline():
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

    bins = KBinsDiscretizer(10, encode="ordinal", subsample=None, quantile_method="averaged_inverted_cdf")
    steps = [
        ("id", "passthrough", ["id"]),
        ("scaled", make_pipeline(SimpleImputer(), StandardScaler()), SCALED),
        ("binned", make_pipeline(SimpleImputer(strategy="median"), bins), BINNED),
        ("encoded", OneHotEncoder(sparse_output=False, dtype="int8"), TEXTS),
    ]
    return ColumnTransformer(steps, verbose_feature_names_out=False)


def with_scikit_learn() -> None:
    import pandas as pd

    pipeline().set_output(transform="pandas").fit_transform(pd.read_parquet("events.parquet")).to_parquet(
        "scikit-learn.parquet"
    )


def with_polars() -> None:
    import polars as pl

    events = pl.read_parquet("events.parquet")
    events = events.with_columns(
        pl.col(SCALED).fill_null(pl.col(SCALED).mean()), pl.col(BINNED).fill_null(pl.col(BINNED).median())
    )
    edges = {name: [events[name].quantile(share, "midpoint") for share in DECILES] for name in BINNED}
    events.select(
        "id",
        (pl.col(SCALED) - pl.col(SCALED).mean()) / pl.col(SCALED).std(ddof=0),
        *(
            pl.sum_horizontal(pl.col(name) >= edge for edge in edges[name]).cast(pl.Int32).alias(name)
            for name in BINNED
        ),
        *(
            (pl.col(name) == value).cast(pl.Int8).alias(f"{name}_{value}")
            for name in TEXTS
            for value in events[name].unique().sort()
        ),
    ).write_parquet("polars.parquet")


def with_duckdb() -> None:
    import duckdb

    def ask(items: list[str]) -> tuple:
        return duckdb.sql(f"SELECT {', '.join(items)} FROM 'events.parquet'").fetchall()[0]

    first = [
        *(f"avg({name})" for name in SCALED),
        *(f"median({name})" for name in BINNED),
        *(f"list(DISTINCT {name})" for name in TEXTS),
    ]
    learned = dict(zip((*SCALED, *BINNED, *TEXTS), ask(first), strict=True))
    filled = {name: f"coalesce({name}, {learned[name]!r}::DOUBLE)" for name in (*SCALED, *BINNED)}
    second = [
        *(f"stddev_pop({filled[name]})" for name in SCALED),
        *(f"quantile_cont({filled[name]}, {DECILES})" for name in BINNED),
    ]
    spread = dict(zip(filled, ask(second), strict=True))
    items = [
        *(f"({filled[name]} - {learned[name]!r}::DOUBLE) / {spread[name]!r}::DOUBLE AS {name}" for name in SCALED),
        *(
            " + ".join(f"({filled[name]} >= '{edge!r}'::DOUBLE)::INT" for edge in spread[name]) + f" AS {name}"
            for name in BINNED
        ),
        *(f"({name} = '{value}')::TINYINT AS {name}_{value}" for name in TEXTS for value in sorted(learned[name])),
    ]
    duckdb.sql(f"COPY (SELECT id, {', '.join(items)} FROM 'events.parquet') TO 'duckdb.parquet'")


if __name__ == "__main__":
    {"scikit-learn": with_scikit_learn, "polars": with_polars, "duckdb": with_duckdb}[sys.argv[1]]()
