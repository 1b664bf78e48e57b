"""The conformance kit for operators."""

from fstore.testing.kit import check_operator

__all__ = ["check_operator"]
