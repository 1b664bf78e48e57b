"""Reading and writing users' files."""

from fstore.files.reader import Reader
from fstore.files.source import Source, is_file_name
from fstore.files.writer import write

__all__ = ["Reader", "Source", "is_file_name", "write"]
