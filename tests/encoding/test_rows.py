"""Duplicates, samples and splits against pandas and scikit-learn, on penguins."""

import numpy as np
import pytest
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors


@pytest.mark.parametrize(("keep", "theirs"), [("first", "first"), ("last", "last"), ("none", False)])
def test_dedup(store, penguins, keep, theirs):
    subset = ["species", "sex", "flipper_length_mm"]
    expected = penguins[0].duplicated(subset, keep=theirs)
    call = f"FROM fe_dedup(train, subset := {subset}, keep := '{keep}'"
    assert list(store.sql(f"{call}, mark := true)").df()["duplicated"]) == list(expected)
    assert list(store.sql(f"{call})").df().id) == list(penguins[0].id[~expected])


def test_only_the_restated_columns_are_redundant(store, penguins):
    wider = "SELECT *, body_mass_g / 453.59237 AS pounds, sex AS gender, 'Palmer' AS station FROM train"
    assert store.sql(f"FROM fe_drop_redundant(({wider}))").columns == list(penguins[0])


@pytest.mark.parametrize("fraction", [0.1, 0.125, 0.9])
def test_sample_sizes(store, penguins, fraction):
    got = store.sql(f"FROM fe_sample(train, fraction := {fraction}, stratify := species)").df()
    assert len(got) == len(penguins[0].sample(frac=fraction)) == got.id.nunique()
    assert (got.species.value_counts() - penguins[0].species.value_counts() * fraction).abs().max() < 1


@pytest.mark.parametrize(
    "sizes", [{"test_size": 0.3}, {"train_size": 0.7}, {"test_size": 20, "train_size": 0.5}], ids=str
)
def test_split_sizes_and_strata(store, penguins, sizes):
    birds, given = penguins[0], ", ".join(f"{name} := {size}" for name, size in sizes.items())
    got = store.sql(f"FROM fe_split(train, {given}, stratify := species)").df()
    expected = train_test_split(birds, stratify=birds.species, random_state=0, **sizes)
    for side, theirs in zip(("train", "test"), expected, strict=True):
        ours = got[got.split == side]
        assert len(ours) == len(theirs)
        assert (ours.species.value_counts() - theirs.species.value_counts()).abs().max() <= 1


def test_an_unshuffled_split(store, penguins):
    _, expected = train_test_split(penguins[0], shuffle=False)
    assert list(store.sql("FROM fe_split(train, shuffle := false) WHERE split = 'test'").df().id) == list(expected.id)


def test_each_smote_row_lies_between_its_parent_and_a_near_neighbour(store, penguins):
    names = ["bill_length_mm", "bill_depth_mm", "body_mass_g"]
    birds = f"(SELECT id, species, {', '.join(names)} FROM train)"
    got = store.sql(
        f"FROM fe_resample({birds}, target := species, method := 'smote', keep := id, k_neighbors := 3)"
    ).df()
    assert set(got.species.value_counts()) == {penguins[0].species.value_counts().max()}
    for species in ("Chinstrap", "Gentoo"):
        real = penguins[0][penguins[0].species == species].set_index("id")[names]
        distances, _ = NearestNeighbors(n_neighbors=3).fit(real).kneighbors()
        made = got[got.id.duplicated() & (got.species == species)]
        assert len(made) > 10
        for id, point in zip(made.id, made[names].values, strict=True):
            lengths, step = (np.linalg.norm(real - end, axis=1) for end in (real.loc[id], point))
            moved = np.linalg.norm(point - real.loc[id])
            is_near = (lengths > 0) & (lengths <= distances[real.index.get_loc(id), -1] + 1e-9)
            assert np.isclose(moved + step, lengths, rtol=1e-12)[is_near].any()
