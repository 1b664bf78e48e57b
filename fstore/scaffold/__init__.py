"""Writing a new project: the starter, or a first view for a file."""

from fstore.scaffold.folder import init

__all__ = ["init"]
