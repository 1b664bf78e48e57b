"""Reading and writing users' files."""

from fstore.files.paths import is_file_name
from fstore.files.reader import Reader
from fstore.files.source import Source
from fstore.files.writer import stream, write

__all__ = ["Reader", "Source", "is_file_name", "stream", "write"]
