"""Every extraction method on scikit-learn's digits: `python examples/digits.py [PLOT.png]`.

Each is fitted on four fifths of the images, and then places the other fifth in two dimensions. The table gives the
share of those that their five nearest training images label rightly. It needs matplotlib and the extra `tsne`.

The images are E. Alpaydin and C. Kaynak's "Optical Recognition of Handwritten Digits" (UCI, CC BY 4.0).
"""

import sys

import numpy as np
import pyarrow as pa
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

import fstore

CALLS = {
    "PCA": "fe_pca(*, n_components := 2)",
    "LDA": "fe_lda(*, target := digit, n_components := 2)",
    "MDS": "fe_mds(*)",
    "Isomap": "fe_isomap(*)",
    "LLE": "fe_lle(*)",
    "SNE": "fe_sne(*)",
    "t-SNE": "fe_tsne(*)",
    "LargeVis": "fe_largevis(*)",
}


def split() -> tuple[pa.Table, pa.Table]:
    digits = load_digits()
    table = pa.table({**dict(zip(digits.feature_names, digits.data.T, strict=True)), "digit": digits.target})
    train, test = train_test_split(np.arange(len(table)), test_size=0.2, random_state=0, stratify=digits.target)
    return table.take(train), table.take(test)


def embed(call: str, train: pa.Table, test: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the rows that it learned from, and of those that it did not."""
    with fstore.connect() as store:
        store.register("digits", train)
        store.sql(f"-- @label digit\nCREATE VIEW map AS SELECT digit, {call} AS axis FROM digits")
        seen, unseen = (store.apply("map", rows).fetchnumpy() for rows in (train, test))
    return np.c_[seen["axis_1"], seen["axis_2"]], np.c_[unseen["axis_1"], unseen["axis_2"]]


def accuracy(seen: np.ndarray, unseen: np.ndarray, train: pa.Table, test: pa.Table) -> float:
    return KNeighborsClassifier(5).fit(seen, train["digit"].to_numpy()).score(unseen, test["digit"].to_numpy())


def main(path: str = "digits.png") -> None:
    from matplotlib.figure import Figure
    from PIL import Image

    train, test = split()
    figure = Figure(figsize=(11, 6), layout="constrained")
    colours = {"cmap": "tab10", "vmin": -0.5, "vmax": 9.5}
    print("| Method | Call | Accuracy |\n|---|---|---|")
    for axes, (name, call) in zip(figure.subplots(2, 4).flat, CALLS.items(), strict=True):
        seen, unseen = embed(call, train, test)
        score = accuracy(seen, unseen, train, test)
        print(f"| {name} | `{call}` | {score:.2f} |", flush=True)
        axes.scatter(*seen.T, c=train["digit"], s=7, alpha=0.3, linewidths=0, **colours)
        dots = axes.scatter(*unseen.T, c=test["digit"], s=11, edgecolors="black", linewidths=0.3, **colours)
        axes.set(title=f"{name}: {score:.2f}", xticks=[], yticks=[])
    figure.legend(*dots.legend_elements(), loc="outside lower center", ncols=10, frameon=False)
    figure.savefig(path, dpi=100)
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
