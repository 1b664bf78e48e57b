"""The section [store] of fstore.toml, which makes a store a team's."""

from dataclasses import dataclass

from fstore.api.errors import Error

_LONGEST_NAME = 63
"""PostgreSQL cuts a longer one short, which could make two environments one."""


@dataclass(frozen=True)
class StoreSettings:
    catalog: str = ""
    data: str = ""
    lease_seconds: float = 60
    """How long a writer may stall before the next one takes its place."""

    def __post_init__(self) -> None:
        if not (self.catalog and self.data):
            raise Error(
                'give both catalog = "postgresql://..." and data = "s3://bucket/folder/", or leave out [store].'
            )
        if not self.catalog.startswith(("postgresql://", "postgres://")):
            raise Error("catalog must be a URL that starts with postgresql://.")
        if not 1 <= self.lease_seconds <= 86_400:
            raise Error("lease_seconds must be from 1 to 86400.")


def schema_of(env: str | None) -> str:
    """The schema in PostgreSQL that has an environment's tables."""
    schema = f"fstore_env_{env}" if env else "fstore"
    if len(schema.encode()) > _LONGEST_NAME:
        raise Error(f"the environment's name is too long for PostgreSQL: {env}. Choose a shorter one.")
    return schema
