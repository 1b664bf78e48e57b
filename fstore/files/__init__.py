"""Reading users' sources, and writing their files."""

from fstore.files.paths import is_file_name
from fstore.files.reader import Reader
from fstore.files.remote import is_url
from fstore.files.source import Source
from fstore.files.variables import expanded, shown
from fstore.files.writer import stream, write, write_text

__all__ = ["Reader", "Source", "expanded", "is_file_name", "is_url", "shown", "stream", "write", "write_text"]
