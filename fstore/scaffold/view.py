"""A first view for a file: an operator for each column, and a comment that says why."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from fstore.api import types
from fstore.api.errors import Error, suggest
from fstore.api.quoting import identifier
from fstore.api.tags import SPLIT
from fstore.scaffold.survey import Facts

VIEW = "features"

_MOST_CATEGORIES = 40
_FEWEST_WORDS = 4
_MOST_TERMS = 100
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|uuid))$|[a-z]I[Dd]$|^__index_level_|^Unnamed: 0$")
"""The usual names of an id, and pandas' names for a saved index."""

_TEMPLATE = """\
-- A first view of {source}, to be edited. Leave out any column that is not yet known when a prediction is needed.
{tags}
CREATE VIEW {view} AS
SELECT
{items}
-- {split.reason}
FROM {split.sql};
"""


@dataclass(frozen=True)
class Choice:
    sql: str | None
    """None leaves the column out."""
    reason: str


def view_text(source: str, columns: Sequence[Facts], label_name: str | None, keywords: Collection[str]) -> str:
    def spelt(name: str) -> str:
        is_plain = name.isascii() and name.isidentifier() and name.lower() not in keywords
        return name if is_plain else identifier(name)

    label = None if label_name is None else _label(columns, label_name)
    others = [x for x in columns if x is not label and x.name.lower() != SPLIT]
    entity = next((x for x in others if _is_id(x) and x.distinct == x.rows), None)
    features = [_choice(x, spelt(x.name)) for x in others if x is not entity]
    if not any(choice.sql for choice in features):
        raise Error("the file has no column to make a feature of: each is the label, an id, a constant or nested.")
    tags = {"entity": entity, "label": label}
    tag_lines = [f"-- @{tag} {spelt(x.name)}" for tag, x in tags.items() if x]
    roles = {"entity": "names each row", "label": "what is predicted"}
    choices = [Choice(spelt(x.name), roles[tag]) for tag, x in tags.items() if x]
    rows = spelt(source)
    if any(x.name.lower() == SPLIT for x in columns):
        rows = f"(SELECT * RENAME ({SPLIT} AS {SPLIT}_in_file) FROM {rows})"
    return _TEMPLATE.format(
        source=source,
        tags="\n".join([*tag_lines, f"-- @fit_where {SPLIT} = 'train'"]),
        view=VIEW,
        items=_select_list([*choices, Choice(SPLIT, "train or test"), *features]),
        split=_split(rows, entity, spelt),
    )


def _label(columns: Sequence[Facts], name: str) -> Facts:
    label = next((x for x in columns if x.name.lower() == name.lower()), None)
    if label is None:
        raise Error(f"the file has no column {name}.{suggest(name, (x.name for x in columns))}")
    if label.name.lower() == SPLIT or label.name.splitlines() != [label.name]:
        raise Error(f"a label cannot be named {label.name!r}. Rename the column in the file.")
    if label.distinct < 2:
        raise Error(f"{label.name} has fewer than two different values, so there is nothing to predict.")
    return label


def _is_id(x: Facts) -> bool:
    is_named = bool(_ID_NAME.search(x.name)) and x.name.isprintable()
    return is_named and (types.is_integer(x.type) or types.is_text(x.type) or x.type == "UUID")


def _choice(x: Facts, name: str) -> Choice:
    def left_out(cause: str) -> Choice:
        return Choice(None, f"{name} is left out: {cause}")

    has_gaps = x.present < x.rows
    gaps = f"; {x.rows - x.present:,} missing" if has_gaps else ""
    if not x.present or (x.distinct == 1 and not has_gaps):
        return left_out("it is constant" if x.present else "it has no values")
    if types.is_nested(x.type) or x.type == "BLOB":
        return left_out("it is no single value. Select its parts")
    if x.distinct == 1:
        return Choice(f"fe_missing({name})", "it has one value, so only its absence says anything")
    if types.is_moment(x.type):
        return Choice(f"fe_scale(fe_impute(fe_datetime({name})))", f"a date or time, as its parts{gaps}")
    if x.type in ("TIME", "TIME_NS", "TIME WITH TIME ZONE", "INTERVAL"):
        what = "a duration, in seconds" if x.type == "INTERVAL" else "a time of day, in seconds since midnight"
        return Choice(f"fe_scale(fe_impute(epoch({name}), strategy := 'median')) AS {name}", f"{what}{gaps}")
    if (types.is_numeric(x.type) and not _is_id(x)) or x.type == "BOOLEAN":
        number = f"{name}::INTEGER" if x.type == "BOOLEAN" else name
        filled = f"fe_impute({number}, strategy := 'median'{', add_indicator := true' if has_gaps else ''})"
        if x.type == "BOOLEAN":
            return Choice(f"{filled} AS {name}", f"true or false, as 1 or 0{gaps}")
        return Choice(f"fe_scale({filled})", f"a number{gaps}")
    options = ", missing := 'column'" if has_gaps else ", drop := 'if_binary'" if x.distinct == 2 else ""
    if x.distinct <= _MOST_CATEGORIES and x.distinct < x.present:
        return Choice(f"fe_onehot({name}{options})", f"{x.distinct} categories{gaps}")
    if x.words >= _FEWEST_WORDS:
        terms = f"fe_tfidf(coalesce({name}, ''), max_features := {_MOST_TERMS}) AS {name}"
        return Choice(terms, f"free text, as its commonest words{gaps}")
    if x.distinct > x.present / 2:
        return left_out("its values seldom repeat, as an id's do")
    pooled = f"fe_onehot({name}, max_categories := {_MOST_CATEGORIES}, handle_unknown := 'infrequent'{options})"
    return Choice(pooled, f"{x.distinct:,} categories, the rarest pooled{gaps}. fe_target would keep them all")


def _split(rows: str, entity: Facts | None, spelt: Callable[[str], str]) -> Choice:
    if entity:
        reason = "A fifth of the rows is held out, by key, so that a row keeps its side as the file grows."
        return Choice(f"fe_split({rows}, test_size := 0.2, key := {spelt(entity.name)})", reason)
    reason = "A fifth of the rows is held out at random. To hold out the latest, add order_by := a date."
    return Choice(f"fe_split({rows}, test_size := 0.2)", reason)


def _select_list(choices: Sequence[Choice]) -> str:
    last = max(at for at, choice in enumerate(choices) if choice.sql)
    lines = []
    for at, choice in enumerate(choices):
        item = f"{choice.sql}{',' if at < last else ''}".ljust(60) + "  " if choice.sql else ""
        lines.append(f"    {item}-- {' '.join(choice.reason.split())}")  # a line break in a name would end the comment
    return "\n".join(lines)
