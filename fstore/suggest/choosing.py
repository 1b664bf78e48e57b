"""From many candidates to few."""

from dataclasses import dataclass
from itertools import product

from fstore.suggest.candidates import Candidate, Measure, ratios
from fstore.suggest.judging import FeatureJudge
from fstore.suggest.pool import CandidatePool

_EXPANDED_MEASURES = 20
_KEPT_FIRST = 150
_DIVIDED = 10
_USUAL_SIZE = 30
_OTHER_SIZES = (15, 6, 2)
_LIKELY, _SURE = 0.95, 0.975
"""In what share of resamples another size or ratios must win, and then the whole choice against the baseline."""


@dataclass(frozen=True)
class FeatureChoice:
    worths: dict[Candidate, float]
    """Each feature's share of the gain, the greatest first."""
    score: float
    baseline: float
    beats_baseline: bool


def choose(pool: CandidatePool, earlier: FeatureJudge, whole: FeatureJudge, most: int) -> FeatureChoice:
    """The search is run on the earlier rows and scored on the later. If it does well, it is run again on them all."""
    plain = _ranked(pool, earlier, most)
    rankings = {False: plain} | ({True: _with_ratios(pool, plain, earlier, most)} if pool.log.has_time(0.7) else {})
    pool.log.report("Scoring on the held-out rows")
    size, has_ratios = min(most, _USUAL_SIZE), False
    chosen = [one for one in plain if one in pool.values][:size]
    predictions = earlier.predictions(pool.columns(chosen))
    for divides, count in product(rankings, (most, size, *_OTHER_SIZES)):
        other = [one for one in rankings[divides] if one in pool.values][:count]
        if count <= most and other != chosen and pool.log.has_time(0.9):
            others = earlier.predictions(pool.columns(other))
            if earlier.confidence(others, predictions) >= _LIKELY:
                chosen, predictions, size, has_ratios = other, others, count, divides
    baseline = [one for one in pool.values if one.is_baseline]
    of_baseline = earlier.predictions(pool.columns(baseline))
    is_better = all(earlier.confidence(predictions, one) >= _SURE for one in (of_baseline, earlier.predictions([])))
    if not is_better:
        chosen, predictions = list(pool.gains(baseline, whole))[:most], of_baseline
    elif pool.log.has_time(0.6):
        again = _ranked(pool, whole, most)
        chosen = (_with_ratios(pool, again, whole, most) if has_ratios else again)[:size]
    return FeatureChoice(pool.gains(chosen, whole), earlier.score(predictions), earlier.score(of_baseline), is_better)


def _ranked(pool: CandidatePool, judge: FeatureJudge, most: int) -> list[Candidate]:
    """The first candidates show which measures matter. Those are then tried in all their forms."""
    pool.log.report(f"Ranking {len(pool.first):,} candidates")
    gains = pool.gains(pool.first, judge)
    by_measure: dict[Measure, float] = {}
    for candidate, gain in gains.items():
        if candidate.measure and gain:
            by_measure[candidate.measure] = by_measure.get(candidate.measure, 0) + gain
    best = sorted(by_measure, key=lambda measure: -by_measure[measure])[:_EXPANDED_MEASURES]
    candidates = list(gains)[: max(_KEPT_FIRST, most)]
    for route in dict.fromkeys(measure.route for measure in best):
        if pool.log.has_time(0.7):
            pool.log.report(f"Trying more of {route.name}")
            own = (measure for measure in best if measure.route is route)
            candidates += pool.add(one for measure in own for one in pool.surveys[route].further_candidates(measure))
    return _distinct(pool, candidates, judge, 2 * most)


def _with_ratios(pool: CandidatePool, ranked: list[Candidate], judge: FeatureJudge, most: int) -> list[Candidate]:
    return _distinct(pool, [*ranked, *pool.add(ratios(ranked[:_DIVIDED]))], judge, most)


def _distinct(pool: CandidatePool, candidates: list[Candidate], judge: FeatureJudge, most: int) -> list[Candidate]:
    useful = [candidate for candidate, gain in pool.gains(candidates, judge).items() if gain > 0]
    return [useful[at] for at in judge.without_copies(pool.columns(useful), most)]
