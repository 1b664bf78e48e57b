"""Connectors for PostgreSQL, Delta Lake and Iceberg."""

from fstore.api import hookimpl
from fstore.api.sources import Connector
from fstore_plugins.sources.delta import Delta
from fstore_plugins.sources.iceberg import Iceberg
from fstore_plugins.sources.postgres import Postgres


@hookimpl
def fstore_sources() -> list[type[Connector]]:
    return [Postgres, Delta, Iceberg]


@hookimpl
def fstore_operators() -> list[type]:
    return []
