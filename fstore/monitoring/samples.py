"""Sampling very large Parquet files once each, so that a snapshot after one new day does not read the year again."""

import os
from pathlib import Path

from fstore.api.quoting import literal
from fstore.engine.database import Database
from fstore.files.cache import digest, replacing
from fstore.files.paths import exact_path
from fstore.monitoring.parquet import Files

LARGE_ROWS = 2_000_000
"""Fewer rows than this are sampled afresh, which takes no longer than keeping a sample would."""

_DRAWN = """
    SELECT * FROM (
        SELECT *, {ids}[file_index::BIGINT + 1] AS __fe_file, hash(file_row_number + __fe_file) AS __fe_draw
        FROM {scan} WHERE file_index IN ({places})
    ) WHERE __fe_draw < {limit}::UBIGINT"""


def cached_sample(files: Files, size: int, cache: Path, database: Database) -> str | None:
    """A SELECT of about `size` of the rows, or None if the files are not on a disk.

    Each row has a fixed random draw. The file `cache` keeps the rows with the lowest, by the file that they came from.
    """
    wanted = 2**64 * size // files.rows
    limit = 2 ** wanted.bit_length() - 1  # rounded up, so that it changes only when the rows have doubled
    [(paths,)] = database.rows(f"SELECT {files.paths}")
    try:
        stats = list(map(os.stat, paths))
    except OSError:
        return None
    # Not by name, since a file that runs share has one name in each.
    ids = [int(digest([stat.st_ino, stat.st_size, stat.st_mtime_ns, limit])[:15], 16) for stat in stats]
    selects, known = [], set()
    if cache.exists():
        kept = database.keep(f"FROM read_parquet({exact_path(cache)}, hive_partitioning = false)")
        known = {id for (id,) in database.rows(f"SELECT DISTINCT __fe_file FROM {kept}")}
        selects.append(f"FROM {kept} WHERE list_contains({literal(ids)}, __fe_file)")
    if places := ", ".join(str(at) for at, id in enumerate(ids) if id not in known):
        selects.append(_DRAWN.format(ids=literal(ids), scan=files.scan, places=places, limit=limit))
    drawn = database.keep(f"FROM ({' UNION ALL '.join(selects)}) ORDER BY __fe_draw")
    if places:
        with replacing(cache) as draft:
            database.rows(f"COPY {drawn} TO {literal(str(draft))} (FORMAT parquet)")
    return f"SELECT * EXCLUDE (__fe_file, __fe_draw) FROM {drawn} WHERE __fe_draw < {wanted}::UBIGINT"
