"""The audit of one version."""

import warnings
from functools import partial

from fstore.api import types
from fstore.api.errors import Warning
from fstore.api.tags import SPLIT
from fstore.engine.database import errors_at
from fstore.lineage import definition
from fstore.lineage.columns import Lineage
from fstore.lineage.data import TracedRows
from fstore.lineage.findings import Finding, not_allowed
from fstore.lineage.later_rows import changed_by_later_rows, share_a_time
from fstore.lineage.overwritten import overwritten
from fstore.state.catalog import Version
from fstore.views.applying import on_sources
from fstore.views.session import Session


def audit(
    version: Version, session: Session, scan: bool = True, lineage: Lineage | None = None, can_read: bool = False
) -> list[Finding]:
    """The findings that the view does not `@allow`. Without `scan`, only those that need no data.

    With `can_read`, the data may still be asked whether one of those is a false alarm.
    """
    lineage = lineage or Lineage(version, session)
    with errors_at(version.ref), session.database.resources.holding():
        is_one_time = partial(share_a_time, lineage, session) if scan or can_read else lambda keys: False
        found = [*definition.label_source(lineage), *definition.fit_on_test(lineage)]
        found += [*definition.future(lineage, is_one_time), *definition.batch_statistic(lineage)]
        if scan:
            known = {finding.feature for finding in found if finding.finding == "future"}
            found += [finding for finding in changed_by_later_rows(lineage, session) if finding.feature not in known]
            found += overwritten(lineage, session)
        if scan and (version.label or SPLIT in map(str.lower, version.columns)):
            rows = TracedRows(lineage, on_sources(version, session), session.database)
            found += [*rows.split_overlap(), *rows.horizon_overlap(), *rows.label_shift()]
            known = {finding.feature for finding in found if finding.finding == "label_source"}
            found += [finding for finding in rows.too_good() if finding.feature not in known]
    is_latest = version.number is None or session.catalog.current(version.view) is version
    written = session.names.definition(version.view) if is_latest else None  # @allow makes no new version
    return not_allowed(found, version, written or version.definition)


def warn_of_leaks(version: Version, session: Session) -> None:
    """Tell of the findings that need no scan. Fitting has told of batch statistics already."""
    views = session.versions.with_upstreams(version)
    tables = [version.columns, *(record.columns for view in views for record in view.inputs)]
    has_times = any(types.is_moment(type) for table in tables for type in table.values())
    if not (version.label or has_times or SPLIT in map(str.lower, version.columns) or version.tags.timestamp):
        return  # there is nothing to leak, and a wide view is slow to trace
    by_kind: dict[str, list[Finding]] = {}
    for finding in audit(version, session, scan=False, can_read=True):
        if finding.finding != "batch_statistic":
            by_kind.setdefault(finding.finding, []).append(finding)
    for kind, (finding, *others) in by_kind.items():
        more = f" The same holds for {len(others):,} more: run fstore audit {version.view}." if others else ""
        warnings.warn(f"{finding.message} ({kind}){more}", Warning, stacklevel=2)
