"""What the server says to a request, apart from HTTP. It is safe in threads."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from fstore.api.errors import Error
from fstore.online.ages import Ages
from fstore.online.backend import OnlineError
from fstore.serving.applier import Answer, Applier
from fstore.serving.compiled import CompiledVersion
from fstore.serving.features import Features
from fstore.serving.json_values import for_reply, with_bytes
from fstore.state.catalog import Version
from fstore.state.storage import StorageError
from fstore.values import Row
from fstore.views.session import Session

if TYPE_CHECKING:  # `status` answers without the server's extra
    from fstore.serving.recorder import Recorder

Reply = dict[str, Any]
"""A reply's body, and under `ages` the value of its header `Fstore-Data-Age`."""
_WORST_FIRST = ("not_found", "not_yet_known", "expired", "found")
_MOST_QUICK_ROWS = 16


class UnknownViewError(Error):
    pass


class Answers:
    def __init__(self, session: Session, applier: Applier | None = None) -> None:
        self.session, self.applier = session, applier or Applier(session, remote=True)
        self._features: dict[str, Features] = {}
        self.converters = lru_cache(1024)(lambda ref: for_reply(self.version(ref).columns))
        self.recorder: Recorder | None = None
        with session.catalog.serving():  # a team's catalogue is read now, so that an outage later stops no request
            pass

    @cached_property
    def ages(self) -> Ages:
        return Ages(self.applier.online.backend)

    def features(self, ref: str, keys: Sequence[Row], as_of: Any) -> Reply:
        keys = with_bytes(keys, self.version(ref).columns)
        version, rows, statuses = self.applier.online.read(ref, keys, as_of)
        return {"version": version.ref, "rows": rows, "status": statuses, "ages": self.ages.header([version])}

    def apply(self, ref: str, rows: Sequence[Row]) -> Reply:
        self.version(ref)
        if (features := self._features.get(ref.lower())) is None:
            features = self._features[ref.lower()] = Features(ref, self.applier)
        rows = with_bytes(rows, features.current().columns)
        compiled, answers = features.answers(list(rows))
        return self._applied(compiled, rows, answers)

    def apply_at_once(self, ref: str, rows: Sequence[Row]) -> Reply | None:
        """`apply`, if that takes less time than handing it to another thread would."""
        features = self._features.get(ref.lower())
        compiled = features.unchanged() if features and 0 < len(rows) <= _MOST_QUICK_ROWS else None
        rows = with_bytes(rows, compiled.columns) if compiled and compiled.has_bytes else rows
        try:
            answers = compiled.answers(rows, wait=False) if compiled and compiled.is_quick else None
        except OnlineError:
            return None
        return self._applied(compiled, rows, answers) if compiled and answers else None

    def _applied(self, compiled: CompiledVersion, rows: Sequence[Row], answers: Sequence[Answer]) -> Reply:
        """Every row that `/apply` answers passes here."""
        if self.recorder:
            self.recorder.add(compiled, rows, answers)
        return {
            "version": compiled.version.ref,
            "rows": [row for row, _ in answers],
            "status": [
                "filtered"
                if row is None
                else min((one.status for one in looked), key=_WORST_FIRST.index, default="found")
                for row, looked in answers
            ],
            "lookups": [[one._asdict() for one in looked] for _, looked in answers],
            "ages": self.ages.header(compiled.looked_up),
        }

    def unservable_aliases(self) -> dict[str, str]:
        """Why each alias that cannot be served cannot."""
        catalog, found = self.session.catalog, {}
        with catalog.serving():
            for ref in (f"{view}@{alias}" for view in catalog.views() for alias in catalog.aliases(view)):
                try:
                    if lacking := self.applier.lacking(catalog.version(ref)):
                        raise lacking
                except Error as error:
                    found[ref] = str(error)
        return found

    def version(self, ref: str) -> Version:
        with (catalog := self.session.catalog).serving():
            if not catalog.has_versions(view := ref.partition("@")[0]):
                raise UnknownViewError(f"no view named {view} has been fitted.")
            try:
                return catalog.version(ref)
            except StorageError:
                raise
            except Error as error:
                raise UnknownViewError(*error.args) from None
