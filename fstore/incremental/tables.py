"""A view's base table as parts: which have changed, what each holds, and the rows of some."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import duckdb
import numpy as np
import numpy.typing as npt

from fstore.api import types
from fstore.api.quoting import identifier, literal
from fstore.incremental.scheme import Link
from fstore.state.catalog import manifests
from fstore.state.catalog.manifests import PartSummary, TableState
from fstore.values.comparing import digest
from fstore.views.bound import BoundInput
from fstore.views.conform import Conformed
from fstore.views.inputs import fingerprints, source_of
from fstore.views.session import Session

PART = "__fe_part"
BUCKETS = 1 << 20
"""A part's keys are remembered by their hashes modulo this. Two keys that share one are only computed together."""
_PARTS_AT_ONCE = 128
"""Each takes a bit for each bucket, in each thread."""
Buckets = npt.NDArray[np.bool_]


def bucket_of(columns: Mapping[str, str]) -> str:
    """SQL for the bucket of a key, given its columns and their types."""
    keys = ", ".join(types.hashable(identifier(name), type) for name, type in columns.items())
    return f"CAST(hash({keys}) % {BUCKETS} AS INTEGER)"


@dataclass(frozen=True)
class Change:
    """The parts in which a table differs from an earlier state. One that was corrected is in both."""

    new: dict[str, str]
    lost: dict[str, str]

    def __bool__(self) -> bool:
        return bool(self.new or self.lost)


class BaseTable:
    """A frame, or anything else that is no source, is one part."""

    def __init__(self, leaf: BoundInput, session: Session, full: bool = False) -> None:
        """With `full`, summaries from earlier runs are made again."""
        assert isinstance(leaf.rows, Conformed)
        self.leaf, self.name, self._conformed, self._session = leaf, leaf.record.name, leaf.rows, session
        self.source = source_of(leaf.record, session)
        # Only a connector's rows can change while their digest does not.
        self._trusted: set[str] | None = set() if full and self.source and "connector" in self.source.options else None

    @cached_property
    def state(self) -> TableState:
        record, session, conformed = self.leaf.record, self._session, self._conformed
        options = self.source and sorted(self.source.options.items())
        # Hashes, and so the buckets, may differ in another release of DuckDB.
        settled = self.source and session.reader.conventions(self.source, record.columns or None)
        reading = digest(duckdb.__version__, options, conformed.given, conformed.items, *filter(None, [settled]))
        if self.source is None:
            return TableState(reading, {"": fingerprints([record], session)[0]})
        parts = session.reader.parts(self.source, record.columns or None)
        return TableState(reading, {part.name: part.digest for part in parts})

    @property
    def parts(self) -> dict[str, str]:
        return self.state.parts

    def since(self, old: TableState) -> Change:
        return Change(
            {name: content for name, content in self.parts.items() if old.parts.get(name) != content},
            {name: content for name, content in old.parts.items() if self.parts.get(name) != content},
        )

    def select(self, parts: Collection[str], named: bool = False) -> str:
        """A SELECT of the rows of these parts, in order. If `named`, it ends with the column PART."""
        is_whole = len(parts) == len(self.parts)
        if is_whole and not named:
            return self._conformed.sql
        if self.source is None:
            more = f", '' AS {PART}" if named else ""
            return f"SELECT *{more} FROM ({self._conformed.sql}){'' if is_whole else ' LIMIT 0'}"
        columns = self.leaf.record.columns or None
        rows = self._session.reader.select(self.source, columns, parts, PART if named else None)
        items = self._conformed.items
        return f"SELECT {items}{f', {PART}' if named else ''} FROM ({rows})" if items else rows

    def microseconds(self, column: str) -> str:
        name = identifier(column)
        is_fine = types.has_nanoseconds(self.leaf.columns[column])
        return f"(epoch_ns({name}) // 1000)" if is_fine else f"epoch_us({name})"

    def summary_ids(self, link: Link, parts: Mapping[str, str]) -> dict[str, str]:
        """By name, the ids of these parts' summaries, which tell of a link's key and time."""
        asked = digest(self.state.reading, list(link.keys.values()), link.time)
        return {name: digest(asked, name, content) for name, content in parts.items()}

    def summaries(self, link: Link) -> dict[str, PartSummary]:
        """One for each part, by name. A part is read for it once, whichever views ask."""
        ids, catalog = self.summary_ids(link, self.parts), self._session.catalog
        known = manifests.summaries(catalog, ids.values() if self._trusted is None else self._trusted)
        missing = [name for name, id in ids.items() if id not in known]
        step = _PARTS_AT_ONCE if link.keys else len(ids) + 1
        for start in range(0, len(missing), step):
            found = {ids[name]: own for name, own in self._summarised(link, missing[start : start + step]).items()}
            manifests.add_summaries(catalog, found)
            known |= {id: summary for id, (summary, _) in found.items()}
        if self._trusted is not None:
            self._trusted.update(known)
        return {name: known[id] for name, id in ids.items()}

    def buckets(self, ids: Collection[str]) -> Buckets:
        """Those of the keys in the parts with these summaries. If one was never made, it may have had any."""
        packed = np.zeros(BUCKETS // 8, np.uint8)
        for id in ids:
            if (keys := manifests.keys_of(self._session.catalog, id)) is None:
                return np.ones(BUCKETS, bool)
            packed |= np.frombuffer(zlib.decompress(keys), np.uint8)
        return np.unpackbits(packed).astype(bool)

    def _summarised(self, link: Link, parts: Sequence[str]) -> dict[str, tuple[PartSummary, bytes | None]]:
        time = self.microseconds(link.time) if link.time else "NULL"
        bucket = bucket_of({name: self.leaf.columns[name] for name in link.keys.values()})
        keys = f"CAST(bitstring_agg({bucket}, 0, {BUCKETS - 1}) AS BLOB)" if link.keys else literal(None)
        rows = self.select(parts, named=True)
        query = f"SELECT {PART}, count(*), min({time}), max({time}), {keys} FROM ({rows}) GROUP BY 1"
        found = {name: rest for name, *rest in self._session.database.rows(query)}
        no_rows = [0, None, None, bytes(BUCKETS // 8) if link.keys else None]
        every = ((name, found.get(name, no_rows)) for name in parts)
        return {name: (PartSummary(*own[:3]), own[3] and zlib.compress(own[3], 1)) for name, own in every}
