"""The peers' side of `optimal_bins` and `first_view`, as a script, so that they can have an environment of their own.

It reads a request as JSON on standard input, and writes the answer to standard output.
"""

import json
import sys

import pandas as pd


def optimal_bins(file: str, columns: list[str], trend: str, n_bins: int) -> dict[str, float]:
    from optbinning import OptimalBinning

    rows, values = pd.read_parquet(file), {}
    for name in columns:
        binning = OptimalBinning(max_n_bins=n_bins, min_bin_size=0.05, monotonic_trend=trend).fit(rows[name], rows.y)
        binning.binning_table.build()
        values[name] = float(binning.binning_table.iv)
    return values


def vectorize(train: str, test: str) -> None:
    """Replace two Parquet files by skrub's features of them."""
    from skrub import TableVectorizer

    vectorizer = TableVectorizer()
    vectorizer.fit_transform(pd.read_parquet(train)).to_parquet(train)
    vectorizer.transform(pd.read_parquet(test)).to_parquet(test)


if __name__ == "__main__":
    function = {"optimal_bins": optimal_bins, "vectorize": vectorize}[sys.argv[1]]
    print(json.dumps([function(*arguments) for arguments in json.load(sys.stdin)]))
