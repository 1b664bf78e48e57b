"""How one view is joined by fe_history."""

from dataclasses import dataclass

from fstore.api import ColumnName, ColumnRef, Error, Table, TableOperator, View, suggest, types


@dataclass(frozen=True)
class Use(TableOperator[None]):
    """In a view's place in fe_history, match its entity to other columns, or put a prefix on its features."""

    name = "fe_use"
    example = """CREATE TABLE places AS FROM (VALUES ('JFK', 4), ('DEN', 1656)) t(faa, metres);
-- @entity faa
CREATE VIEW airports AS FROM places;
FROM fe_history((SELECT 'DEN' AS dest), fe_use(airports, keys := {faa: dest}, prefix := 'dest'))"""

    keys: dict[str, ColumnName] | None = None
    """For each of the view's entity columns that is named otherwise in the rows, that name."""
    prefix: str | None = None
    """Name each feature `<prefix>_<feature>`."""

    def apply(self, table: Table, state: None) -> str:
        return f"SELECT * FROM {table.sql}"


@dataclass(frozen=True)
class Joined:
    """A view, with the columns of the rows that its entity matches."""

    table: Table
    view: View
    keys: dict[str, ColumnRef]
    """By the view's own name for each."""
    prefix: str | None

    @classmethod
    def of(cls, argument: Table, rows: Table) -> "Joined":
        use, table = Use(), argument
        if argument.made_by and isinstance(argument.made_by[0], Use):
            use, table = argument.made_by[0], argument.made_by[1]
        if (view := table.view) is None:
            raise Error(
                "joins feature views only. Make the table one: CREATE VIEW, under the tags @entity and @timestamp."
            )
        if not (view.tags.entity or view.tags.windows):
            raise Error(f"cannot join {view.name}, which has no key. Write -- @entity and its key columns above it.")
        entity = [table.ref(name).name for name in view.tags.entity]
        renamed = {own.lower(): theirs for own, theirs in (use.keys or {}).items()}
        for own in renamed.keys() - set(map(str.lower, entity)):
            raise Error(f"{own} is not a key of {view.name}.{suggest(own, entity)}")
        keys = {own: _key(rows, renamed.get(own.lower(), own), view, own, table.columns[own]) for own in entity}
        return cls(table, view, keys, use.prefix)

    @property
    def features(self) -> list[str]:
        return self.view.tags.features_among(self.table.columns)

    def claim(self, feature: str, taken: set[str]) -> str:
        """The name that a feature gets beside the columns that are `taken`, which it then joins."""
        name = f"{self.prefix}_{feature}" if self.prefix else feature
        if name.lower() in taken:
            name = f"{self.view.name}_{name}"
        if name.lower() in taken:
            raise Error(
                f"would give two columns named {name}. Set one apart: fe_use({self.view.name}, prefix := 'other')."
            )
        taken.add(name.lower())
        return name


def require_moment(time: ColumnRef, parameter: str) -> None:
    if not types.is_moment(time.type):
        raise Error(
            f"{parameter} must be a date or a timestamp, and {time.name} is {types.spoken(time.type)}. "
            f"Cast it: {parameter} := {time.name}::TIMESTAMPTZ."
        )


def _key(rows: Table, name: str, view: View, own: str, own_type: str) -> ColumnRef:
    if name.lower() not in map(str.lower, rows.columns):
        raise Error(
            f"the rows have no column {name}, to match the key of {view.name}. Say which column does: "
            f"fe_use({view.name}, keys := {{{own}: my_column}})."
        )
    key = rows.ref(name)
    if types.is_text(key.type) != types.is_text(own_type) and not {key.type, own_type} & {types.NULL, "UUID"}:
        raise Error(
            f"the key {key.name} is {types.spoken(key.type)} in the rows, and {types.spoken(own_type)} in {view.name}. "
            "Cast one of them: '007' and 7 are not the same key."
        )
    return key
