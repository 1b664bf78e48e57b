"""Ranking candidates with a boosted model on the earlier rows, and scoring a choice of them on the later ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fstore.api.errors import require
from fstore.api.functions import Floats
from fstore.api.statistics import Collector, Target
from fstore.suggest.labels import LabelSample

CandidateValues = NDArray[np.float32]

_NEAR_COPY = 0.95
"""The rank correlation from which two features say the same."""
_RESAMPLES = 200
_FEWEST_ENTITIES = 30
_PERIODS = 8


class FeatureJudge:
    def __init__(self, sample: LabelSample, seed: int, learned: int) -> None:
        """It learns from the first `learned` rows, and scores on the rest."""
        self._cut = learned
        self._lightgbm = require("lightgbm", "suggest")
        self.sample, self._seed = sample, seed
        self.metric = {"binary": "AUC", "multiclass": "log loss", "regression": "RMSE"}[sample.task]
        self._classes = int(sample.y.max()) + 1 if sample.task == "multiclass" else 1
        self._y = sample.y.astype(float)
        if sample.task == "regression" and np.ptp(limits := np.quantile(self._y[:learned], [0.002, 0.998])):
            self._y = self._y.clip(*limits)  # a few huge amounts would choose the features

    def _fit(
        self, columns: Sequence[CandidateValues], rounds: int, leaves: int, share: float, start: Floats | None = None
    ) -> Any:
        cut = self._cut
        parameters = {
            "objective": self.sample.task,
            "num_class": self._classes,
            "learning_rate": 9 / rounds,
            "num_leaves": leaves,
            "min_data_in_leaf": int(np.clip(cut // 60, 10, 150)),
            "lambda_l2": 10,
            "feature_fraction": share,
            "bagging_fraction": 0.6,
            "bagging_freq": 1,
            "max_bin": 31,
            "seed": self._seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": 1,
            "verbose": -1,
        }
        matrix = np.column_stack([column[:cut] for column in columns])
        return self._lightgbm.train(parameters, self._lightgbm.Dataset(matrix, self._y[:cut], init_score=start), rounds)

    def gains(self, columns: Sequence[CandidateValues]) -> Floats:
        """Each column's share of the gain. A tree sees few of many columns, so that each of a kind gets its turn."""
        share = float(np.clip(24 / len(columns), 0.04, 0.5))
        rounds = 360 // min(self._classes, 3)
        gains: Floats = self._fit(columns, rounds, 5, share, self._level()).feature_importance("gain")
        return gains / (gains.sum() or 1)

    def _level(self) -> Floats | None:
        """The label's level in each period. Starting from it, a feature gains nothing by merely telling the date."""
        cut = self._cut
        times, y = self.sample.times[:cut], self._y[:cut]
        periods = np.unique(np.searchsorted(times, times) * _PERIODS // cut, return_inverse=True)[1]
        targets = np.eye(self._classes)[y.astype(int)] if self._classes > 1 else y[:, None]
        sums = np.column_stack([np.bincount(periods, target) for target in targets.T])
        means = (sums + 20 * targets.mean(axis=0)) / (np.bincount(periods)[:, None] + 20)
        if self.sample.task != "regression":
            means = np.log(means + 1e-9) - (np.log1p(-means) if self._classes == 1 else 0)
        return np.asarray(means[periods].squeeze())

    def too_good(self, columns: Sequence[CandidateValues]) -> list[int]:
        """The places of the columns that all but give the label, by the audit's own rule."""
        y, is_amount = self.sample.y, self.sample.task == "regression"
        arrays = [pa.array(y if is_amount else y.astype(str)), *(pa.array(column.astype(float)) for column in columns)]
        described = [("y", "DOUBLE" if is_amount else "VARCHAR"), *((f"x{at}", "DOUBLE") for at in range(len(columns)))]
        collector = Collector(described, len(y))
        collector.add(pa.record_batch(arrays, [name for name, _ in described]))
        labels, *features = collector.samples()
        target = Target(labels)
        return [at for at, feature in enumerate(features) if target.score(feature).leakage]

    def without_copies(self, columns: Sequence[CandidateValues], most: int) -> list[int]:
        """The places of the first columns that are no near copy of an earlier one."""
        from scipy.stats import rankdata

        kept: dict[int, Floats] = {}
        rows = np.linspace(0, self._cut - 1, min(self._cut, 3000)).astype(int)
        for at, column in enumerate(columns):
            ranks = rankdata(column[rows], nan_policy="omit")
            missing = np.isnan(ranks)
            centred = np.where(missing, 0, ranks - (len(rows) - missing.sum() + 1) / 2)
            unit = centred / (np.linalg.norm(centred) or 1)
            if all(abs(unit @ other) < _NEAR_COPY for other in kept.values()):
                kept[at] = unit
                if len(kept) == most:
                    break
        return list(kept)

    def predictions(self, columns: Sequence[CandidateValues]) -> Floats:
        """For the held-out rows. With no columns, the earlier rows' mean."""
        cut = self._cut
        columns = columns or [np.zeros(len(self._y), np.float32)]
        model = self._fit(columns, 150, 6, 0.5 if len(columns) < 20 else 0.3)
        return np.asarray(model.predict(np.column_stack([column[cut:] for column in columns]), num_threads=1))

    def score(self, predictions: Floats, weights: Floats | None = None) -> float:
        y = self.sample.y[self._cut :]
        weights = np.ones(len(y)) if weights is None else weights
        if self.sample.task == "regression":
            return float(np.sqrt(np.average((predictions - y) ** 2, weights=weights)))
        if self.sample.task == "multiclass":
            return float(np.average(-np.log(predictions[np.arange(len(y)), y].clip(1e-9)), weights=weights))
        places = np.unique(predictions, return_inverse=True)[1]
        positive, negative = np.bincount(places, weights * y), np.bincount(places, weights * (1 - y))
        pairs = positive.sum() * negative.sum()
        return float(positive @ (np.cumsum(negative) - negative / 2) / pairs) if pairs else 0.5

    def confidence(self, predictions: Floats, others: Floats) -> float:
        """The share of resamples in which the first beats the other. An entity's rows are drawn together."""
        groups = np.unique(self.sample.entities[self._cut :], return_inverse=True)[1]
        groups = groups if groups.max() >= _FEWEST_ENTITIES else np.arange(len(groups))
        random, sign = np.random.default_rng(self._seed), 1 if self.metric == "AUC" else -1
        weights = (random.exponential(size=groups.max() + 1)[groups] for _ in range(_RESAMPLES))
        return float(np.mean([sign * (self.score(predictions, one) - self.score(others, one)) > 0 for one in weights]))
