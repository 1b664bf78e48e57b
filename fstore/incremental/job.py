"""What the ways of updating a view share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fstore.incremental.files import StoredFiles
from fstore.incremental.scheme import Scheme
from fstore.incremental.tables import BaseTable
from fstore.incremental.update import IncrementalUpdate
from fstore.views.bound import BoundView
from fstore.views.published import place_of
from fstore.views.session import Session

Writer = Callable[[Session, BoundView, Path], int]
"""Writes a version's rows as Parquet, to a file or a folder of files at the path, and returns how many."""


@dataclass
class Job:
    session: Session
    update: IncrementalUpdate
    scheme: Scheme
    writer: Writer
    is_local: bool
    in_order: bool
    """Whether the writer keeps this view's rows in order."""
    path: Path
    """Where the result goes."""
    scratch: Path
    """A folder beside it."""
    rows_computed: int = 0

    @property
    def main(self) -> BaseTable:
        return self.update.tables[self.scheme.main]

    def stored(self) -> StoredFiles:
        """The rows of the run that it starts from."""
        assert self.update.base is not None
        return StoredFiles(place_of(self.update.base.run, self.session), self.session.database)

    def compute(self, bound: BoundView) -> StoredFiles:
        """Write a view's rows to the scratch folder."""
        path = self.scratch / f"{len(list(self.scratch.iterdir()))}.parquet"
        self.rows_computed += self.writer(self.session, bound, path)
        return StoredFiles(path, self.session.database)

    def compute_all(self) -> int:
        """Write the whole result, and return how many rows it has."""
        self.rows_computed += (rows := self.writer(self.session, self.update.bound, self.path))
        return rows
