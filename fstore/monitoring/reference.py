"""The profile of the rows that a version learned from."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fstore.api.statistics import Bins, Effectiveness, Facet, Profile, Sample, Target, profile
from fstore.monitoring.observer import Observation
from fstore.state.catalog import Version
from fstore.state.catalog.snapshots import packed, unpacked

_STEPS = 100

ProfileKey = tuple[str, str]
"""A stage, and a feature's name in lower case."""


@dataclass(frozen=True)
class Reference:
    name: str
    """A version or a file."""
    profiles: dict[ProfileKey, Profile] = field(default_factory=dict)
    strengths: dict[str, float] = field(default_factory=dict)
    """How well each output predicted the label."""
    support: int = 0
    """On how many rows those rest."""

    def dumps(self) -> bytes:
        profiles = [[stage, _flat(found)] for (stage, _), found in self.profiles.items()]
        return packed({"profiles": profiles, "strengths": self.strengths, "support": self.support})


def summarised(sample: Sample) -> Profile:
    return profile(sample, _STEPS)


def observed(name: str, observation: Observation, version: Version) -> Reference:
    scores, support = effectiveness(observation.outputs, version)
    return Reference(
        name,
        {(stage, sample.name.lower()): summarised(sample) for stage, sample in observation.staged()},
        {name: score.strength for name, score in scores.items() if score.strength is not None},
        support,
    )


def stored_reference(version: Version) -> Reference:
    if version.profile is None:
        return Reference(version.ref)
    found = unpacked(version.profile, f"the reference profile of {version.ref}")
    profiles = {(stage, fields["name"].lower()): _revived(fields) for stage, fields in found["profiles"]}
    return Reference(version.ref, profiles, found["strengths"], found["support"])


def effectiveness(outputs: Sequence[Sample], version: Version) -> tuple[dict[str, Effectiveness], int]:
    """Each feature's score, if the label is there, and the number of rows on which they rest."""
    name = version.label
    label = next((sample for sample in outputs if sample.name == name), None)
    if label is None or not (target := Target(label)).varies:
        return {}, 0
    return {x.name: target.score(x) for x in outputs if version.tags.is_feature(x.name)}, target.support


def _flat(found: Profile) -> dict[str, Any]:
    return vars(found) | {
        "bins": vars(found.bins),
        "facets": [vars(facet) for facet in found.facets],
        "steps": base64.b64encode(found.steps.astype("<f8").tobytes()).decode(),
    }


def _revived(fields: dict[str, Any]) -> Profile:
    steps = np.frombuffer(base64.b64decode(fields["steps"]), "<f8").reshape(2, -1)
    facets = [Facet(**facet) for facet in fields.get("facets", [])]
    return replace(Profile(**fields), bins=Bins(**fields["bins"]), steps=steps, facets=facets)
