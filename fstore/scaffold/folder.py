"""A new project's files."""

import json
import os
import re
from contextlib import closing
from pathlib import Path

from fstore.api.errors import Error
from fstore.engine.database import errors_at
from fstore.files import Source
from fstore.project import HOME, SETTINGS, Project
from fstore.scaffold.survey import survey
from fstore.scaffold.view import VIEW, view_text
from fstore.views.session import Session

_STARTER = Path(__file__).with_name("starter")


def init(
    folder: str | os.PathLike[str], *, source: str | os.PathLike[str] | None = None, label: str | None = None
) -> Path:
    """Write a project that runs as it is, and return its folder. No file is overwritten.

    Given a file as `source`, the project has a view of it, `features`, to be edited. `label` is the column to predict.
    """
    folder = Path(folder)
    if source is None and label is not None:
        raise Error("a label is a column of a file. Give the file too, with --from or source=.")
    files = _starter() if source is None else _for_file(folder, Path(source), label)
    if existing := next((folder / file for file in files if (folder / file).exists()), None):
        raise Error(f"{existing} already exists, and nothing was written. Choose an empty folder.")
    if not (folder / ".gitignore").exists():
        files[Path(".gitignore")] = f"{HOME}/\n"
    for file, text in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text, encoding="utf-8")
    return folder


def _starter() -> dict[Path, str]:
    paths = (path for path in sorted(_STARTER.rglob("*")) if path.is_file())
    return {path.relative_to(_STARTER): path.read_text(encoding="utf-8") for path in paths}


def _for_file(folder: Path, file: Path, label: str | None) -> dict[Path, str]:
    """The file stays where it is. Its path is written from the project's folder if it lies within that."""
    file, root = file.resolve(), folder.resolve()
    name = re.sub(r"\W+", "_", file.stem.partition(".")[0].lower()).strip("_")
    if not name.isidentifier() or name == VIEW or name.startswith("fe_"):
        name = f"raw_{name}".rstrip("_")
    with closing(Session(Project())) as session, errors_at(None):
        table = survey(session.database, session.reader.select(Source(str(file))))
        keywords = session.database.rows(
            "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
        )
    path = file.relative_to(root) if file.is_relative_to(root) else file
    key, value = (json.dumps(text, ensure_ascii=False) for text in (name, path.as_posix()))
    return {
        Path(SETTINGS): f"[sources]  # each becomes a table name in SQL\n{name if name.isascii() else key} = {value}\n",
        Path("sql", f"{VIEW}.sql"): view_text(name, table, label, {word for (word,) in keywords}),
    }
