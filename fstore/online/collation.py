"""The online store matches keys byte for byte, so a key that SQL compares in another way is refused."""

from fstore.api.errors import Error
from fstore.engine.collation import collated_columns
from fstore.engine.database import Database
from fstore.state.catalog import Version


def collated_key(name: str) -> Error:
    return Error(
        f"the key {name} is compared under a COLLATE rule, but the online store matches keys exactly. "
        f"Remove the collation, and give the key one spelling on both sides, such as lower({name})."
    )


def refuse_collated(version: Version, entity: list[str], rows: str, database: Database) -> None:
    for name in collated_columns(entity, rows, database):
        raise collated_key(name).at(version.ref)
