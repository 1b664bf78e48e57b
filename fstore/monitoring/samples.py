"""Reading very large Parquet files once each, so that a snapshot after one new day does not read the year again."""

from collections.abc import Mapping
from pathlib import Path

from fstore.api.expression import Expression
from fstore.api.quoting import literal
from fstore.engine.database import Database, empty
from fstore.files.cache import json_digest, recall, remember, replacing
from fstore.files.paths import identity_of, parquet_scan
from fstore.monitoring.parquet import Extent, ParquetData

LARGE_ROWS = 2_000_000
"""Fewer rows than this are sampled afresh, which takes no longer than keeping a sample would."""

_DRAWN = """
    SELECT * FROM (
        SELECT *, {ids}[file_index::BIGINT + 1] AS __fe_file, hash(file_row_number + __fe_file) AS __fe_draw
        FROM {scan}
    ) WHERE __fe_draw < {limit}::UBIGINT"""


def cached_sample(files: ParquetData, size: int, cache: Path, database: Database) -> str | None:
    """A SELECT of about `size` of the rows, or None if the files are not on a disk.

    Each row has a fixed random draw. The file `cache` keeps the rows with the lowest, by the file that they came from.
    """
    wanted = 2**64 * size // files.rows
    limit = 2 ** wanted.bit_length() - 1  # rounded up, so that it changes only when the rows have doubled
    if (by_path := _ids(files, limit, database)) is None:
        return None
    ids = list(by_path.values())
    selects, known = [f"({empty(files.columns)})"], set()  # the new files may lack a column
    if cache.exists():
        kept = database.keep(f"FROM {parquet_scan(cache)}")
        known = {id for (id,) in database.rows(f"SELECT DISTINCT __fe_file FROM {kept}")}
        selects.append(f"FROM {kept} WHERE list_contains({literal(ids)}, __fe_file)")
    if new := {path: id for path, id in by_path.items() if id not in known}:
        scan = files.scan.replace(files.paths, literal(list(new)), 1)
        selects.append(_DRAWN.format(ids=literal(list(new.values())), scan=scan, limit=limit))
    drawn = database.keep(f"FROM ({' UNION ALL BY NAME '.join(selects)}) ORDER BY __fe_draw")
    if new:
        with replacing(cache) as draft:
            database.rows(f"COPY {drawn} TO {literal(str(draft))} (FORMAT parquet)")
    return f"SELECT * EXCLUDE (__fe_file, __fe_draw) FROM {drawn} WHERE __fe_draw < {wanted}::UBIGINT"


def cached_extents(
    files: ParquetData, columns: Mapping[str, tuple[Expression, str]], cache: Path, database: Database
) -> list[Extent]:
    """`Files.extents`. If files have only been added since the file `cache` was written, no other is opened."""
    if (by_path := _ids(files, 0, database)) is None:
        return files.extents(columns, database)
    before = recall(cache) or {}
    known = set(before.get("files", ()))
    if not known or not known <= set(by_path.values()):
        found = files.extents(columns, database)
    elif new := [path for path, id in by_path.items() if id not in known]:
        found = list(map(_together, before["extents"], files.among(new, database).extents(columns, database)))
    else:
        return [tuple(extent) for extent in before["extents"]]
    remember(cache, {"files": list(by_path.values()), "extents": found})
    return found


def _together(one: Extent, other: Extent) -> Extent:
    lows, highs = ([bound for bound in (one[at], other[at]) if bound is not None] for at in (1, 2))
    return one[0] + other[0], min(lows, default=None), max(highs, default=None)


def _ids(files: ParquetData, salt: int, database: Database) -> dict[str, int] | None:
    """A number for each file on a disk. It is not made from the name: a file that runs share has one in each."""
    [(paths,)] = database.rows(f"SELECT {files.paths}")
    try:
        return {path: int(json_digest([*identity_of(Path(path)), salt])[:15], 16) for path in paths}
    except OSError:
        return None
