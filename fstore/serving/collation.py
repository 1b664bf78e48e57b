"""The online store matches keys byte for byte, so a key that SQL compares in another way is refused."""

from fstore.api.errors import Error
from fstore.api.quoting import identifier
from fstore.catalog import Version
from fstore.engine.database import Database


def is_collated(key: str) -> str:
    """SQL for whether a value's collation ignores case, accents or Unicode forms. Its type does not tell."""
    return f"(left(concat({key}), 0) || 'a\u00e9' IN ('A\u00e9', 'ae', 'ae\u0301'))"


def collated_key(name: str) -> Error:
    return Error(
        f"the key {name} is compared under a COLLATE rule, but the online store matches keys exactly. "
        f"Remove the collation, and give the key one spelling on both sides, such as lower({name})."
    )


def refuse_collated(version: Version, entity: list[str], rows: str, database: Database) -> None:
    tests = ", ".join(is_collated(f"own.{identifier(name)}") for name in entity)
    [found] = database.rows(f"SELECT {tests} FROM (SELECT 1) LEFT JOIN (FROM ({rows}) LIMIT 0) AS own ON true")
    for name, collated in zip(entity, found, strict=True):
        if collated:
            raise collated_key(name).at(version.ref)
