"""The conformance kit for operators and sources."""

from fstore.testing.kit import check_operator
from fstore.testing.sources import check_source

__all__ = ["check_operator", "check_source"]
