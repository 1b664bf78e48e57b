"""What the audit can find, and which findings a view accepts."""

from collections.abc import Iterable
from dataclasses import dataclass

from fstore.api.errors import Error, suggest
from fstore.frontend.statements import Definition
from fstore.state.catalog import Version

FINDINGS = (
    "label_source",
    "fit_on_test",
    "future",
    "batch_statistic",
    "split_overlap",
    "label_shift",
    "too_good",
    "overwritten",
)


@dataclass(frozen=True)
class Finding:
    finding: str
    feature: str | None
    """None if it is of the view as a whole."""
    message: str
    """The place, the path of columns, and the remedy."""


def not_allowed(findings: Iterable[Finding], version: Version, definition: Definition) -> list[Finding]:
    """Those that no `@allow` of the definition accepts."""
    allowed, place = set(), definition.statement.place
    for finding, feature in definition.tags.allowed:
        if finding not in FINDINGS:
            raise Error(f"@allow names {finding}, which is no finding.{suggest(finding, FINDINGS)}").at(place)
        if feature and not version.column(feature):
            raise Error(f"@allow names {feature}, which is no feature.{suggest(feature, version.features)}").at(place)
        allowed.add((finding, feature.lower()))
    return [f for f in findings if not {(f.finding, ""), (f.finding, (f.feature or "").lower())} & allowed]
