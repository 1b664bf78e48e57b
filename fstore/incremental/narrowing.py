"""A view on some rows of its main table, reading no more of its other tables than those rows need."""

from fstore.api.quoting import identifier
from fstore.api.timeline import Timeline
from fstore.incremental.reach import Period
from fstore.incremental.scheme import joined_views
from fstore.incremental.update import IncrementalUpdate
from fstore.views.bound import BoundInput, BoundView
from fstore.views.published import reusing
from fstore.views.session import Session

_FLOORS = """
    SELECT {keys}, coalesce(max({stamped}) FILTER (WHERE {known} <= {first}), min({stamped})) AS __fe_floor
    FROM ({rows}) GROUP BY {keys}"""
_FROM_FLOORS = """
    SELECT facts.* FROM (FROM ({rows}) WHERE {stamped} >= {lowest}) AS facts
    JOIN {floors} USING ({keys}) WHERE {stamped} >= __fe_floor"""


def narrowed(update: IncrementalUpdate, rows: str, session: Session, period: Period | None = None) -> BoundView:
    """`rows` take the main table's place. `period` holds all their times, if the view joins history as of them."""
    scheme, reuse = update.scheme, reusing(session)
    assert scheme is not None
    main, joined = update.tables[scheme.main].leaf, joined_views(update.bound)
    links = {update.tables[leaf].leaf: (update.tables[leaf], link) for leaf, link in scheme.links.items()}

    def swap(input: BoundInput) -> str | None:
        if input is main:
            return rows
        if isinstance(input.rows, BoundView):
            stored = None if main in input.rows.leaves() else reuse(input)
            if stored and period and input in joined and input.rows.version.tags.timestamp:
                return _counting_from(stored, input.rows, period, session)
            return stored
        if period and input in links and links[input][1].time:
            table, link = links[input]
            needed = period.widened(link.longest, 0)
            return table.select([name for name, part in table.summaries(link).items() if needed.overlaps(part)])
        return None

    return update.bound.swapped(swap)


def _counting_from(rows: str, view: BoundView, period: Period, session: Session) -> str:
    """A joined view's rows, less those that a later row of their key had replaced before the period began."""
    tags, database = view.version.tags, session.database
    timeline = Timeline(tags, view.columns)
    if period.first is None or not tags.entity:
        return rows
    parts = {"keys": ", ".join(map(identifier, tags.entity)), "stamped": timeline.stamped, "rows": rows}
    first = (period.first - 1) * timeline.ticks_per_microsecond
    floors = database.keep(_FLOORS.format(**parts, known=timeline.known(strict=True), first=first))
    [(lowest,)] = database.rows(f"SELECT coalesce(min(__fe_floor), 0) FROM {floors}")
    return f"FROM {database.keep(_FROM_FLOORS.format(**parts, floors=floors, lowest=lowest))}"
