"""Candidates as SQL: a view for each route and kind of window, and a SELECT that joins them."""

from collections.abc import Iterable, Mapping, Sequence

from fstore.suggest.candidates import Candidate
from fstore.suggest.labels import Labels
from fstore.suggest.routes import Route, RouteReading, length_of
from fstore.suggest.words import NameMaker, spelt


def route_view(name: str, readings: Sequence[RouteReading], rows: str) -> str:
    """Readings of one route, over what follows FROM in `rows`."""
    route = readings[0].route
    key = spelt(route.key.name)
    tags, items = [f"-- @entity {key}"], [key]
    if route.time:
        tags.append(f"-- @timestamp {spelt(route.time.name)}")
        items += [] if route.has_events else [spelt(route.time.name)]
    if route.has_events:
        windows = sorted({reading.window or "" for reading in readings}, key=length_of)
        tags.append(f"-- @window {', '.join(windows)}")
    items += dict.fromkeys(f"{reading.sql} AS {spelt(reading.alias)}" for reading in readings)
    selected = ",\n       ".join(items)
    ending = f"\nGROUP BY {key}" if route.has_events else ""
    return "\n".join((*tags, f"CREATE VIEW {spelt(name)} AS", f"SELECT {selected}", f"FROM {rows}{ending};"))


def history(rows: str, views: Mapping[str, Route], as_of: str, indent: str = "") -> str:
    """`rows` with the columns of some views."""
    if not views:
        return rows
    tables = [rows]
    for name, route in views.items():
        keys = f"{{{spelt(route.key.name)}: {spelt(route.anchor.column)}}}"
        is_same = route.key.name == route.anchor.column
        tables.append(spelt(name) if is_same else f"fe_use({spelt(name)}, keys := {keys})")
    strict = ", strict := true" if any(route.time and not route.has_events for route in views.values()) else ""
    lines = "".join(f"{indent}    {table},\n" for table in tables)
    return f"fe_history(\n{lines}{indent}    as_of := {spelt(as_of)}{strict}\n{indent})"


def suggested_sql(name: str, labels: Labels, worths: Mapping[Candidate, float], heading: Sequence[str]) -> str:
    """The whole file. `worths` has the features in their order, each with its share of the model's gain."""
    readings = [reading for candidate in worths for reading in candidate.readings]
    readings += [reading for one in readings if (reading := one.route.anchor.reading)]
    groups: dict[tuple[Route, str], list[RouteReading]] = {}
    for reading in sorted(dict.fromkeys(readings), key=lambda one: (one.route.name, _kind(one), one.alias)):
        groups.setdefault((reading.route, _kind(reading)), []).append(reading)
    names, texts = NameMaker(name), []
    first: dict[str, Route] = {}
    second: dict[str, Route] = {}
    for (route, kind), own in groups.items():
        view = names.new(name, route.name, kind)
        (second if route.anchor.reading else first)[view] = route
        texts.append(route_view(view, own, route.rows(field for reading in own for field in reading.fields)))
    rows = history(history(labels.rows, first, labels.time, "    " * bool(second)), second, labels.time)
    keys = [column for column in labels.table.links if any(route.anchor.column == column for route in first.values())]
    texts.append(_training_view(name, labels, list(dict.fromkeys((labels.entity, *keys))), worths, rows))
    heading = [*heading, "Each feature's comment has its share of a boosted model's gain."]
    return "\n".join(f"-- {_one_line(line)}" for line in heading) + "\n\n" + "\n\n".join(texts) + "\n"


def _kind(reading: RouteReading) -> str:
    """A view computes each aggregate over each of its windows, so those that want other windows go apart."""
    window = reading.window
    return "" if window is None else "ever" if window == "all" else "last" if "rows" in window else "recent"


def _training_view(name: str, labels: Labels, keys: list[str], worths: Mapping[Candidate, float], rows: str) -> str:
    # Only rows that differ in entity or time can be loaded online by key.
    is_keyed = labels.whole.value(f"count(DISTINCT ({_listed((*keys, labels.as_of))})) = count(*)")
    entity, kept = (keys, []) if is_keyed else ([], keys)
    kept = [*kept, labels.as_of] if labels.as_of != labels.time else kept
    lines = [f"-- @entity {_listed(entity)}"] if entity else []
    lines += [f"-- @timestamp {spelt(labels.time)}", f"-- @label {spelt(labels.label)}"]
    lines += [f"-- @keep {_listed(kept)}"] if kept else []
    lines += ["-- @allow label_shift"] if labels.split else []  # to know whether it is needed, test rows would be read
    columns = dict.fromkeys((*keys, labels.as_of, labels.time, labels.label, *filter(None, [labels.split])))
    lines += [f"CREATE VIEW {spelt(name)} AS", f"SELECT {_listed(columns)},"]
    for at, (candidate, worth) in enumerate(worths.items(), 1):
        item = (
            candidate.sql if candidate.sql == spelt(candidate.name) else f"{candidate.sql} AS {spelt(candidate.name)}"
        )
        item += "," if at < len(worths) else ""
        lines.append(f"       {item:<48}  -- {worth:5.1%}: {_one_line(candidate.meaning)}")
    return "\n".join((*lines, f"FROM {rows};"))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(spelt, names))


def _one_line(text: str) -> str:
    """Names and values come from the data, and must not end a comment."""
    return "".join(character if character.isprintable() else " " for character in text)
