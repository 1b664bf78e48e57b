"""`%load_ext fstore`, which gives the cell magic `%%fstore`."""

from pathlib import Path
from typing import Any

from fstore.api.errors import Error
from fstore.frontend.outline import Outliner, table_refs
from fstore.frontend.statements import statements
from fstore.project import is_project
from fstore.store import Store, connect

_FRAMES = ("pandas", "polars", "pyarrow")


def load(shell: Any) -> None:
    def fstore(line: str, cell: str) -> Any:
        """Run SQL in the notebook's `store`, and show the last result. `%%fstore name` also keeps it as `name`.

        With no variable `store`, one is made: the project in the working directory, or else a store in memory.
        The notebook's frames can be read by their names.
        """
        from IPython.core.error import UsageError

        if (name := line.strip()) and not name.isidentifier():
            raise UsageError(f"{name} cannot name a variable. Write the SQL on the lines below %%fstore.")
        try:
            result = _run(cell, shell.user_ns)
        except Error as error:
            raise UsageError(str(error)) from None  # shown with no traceback
        if name:
            shell.user_ns[name] = result
        return result

    shell.register_magic_function(fstore, "cell")


def _run(cell: str, variables: dict[str, Any]) -> Any:
    if "store" not in variables:
        variables["store"] = connect(Path.cwd() if is_project(Path.cwd()) else None)
    if not isinstance(store := variables["store"], Store):
        raise Error(f"the variable store is a {type(store).__name__}. Set it with store = fstore.connect(...).")
    _register_frames(cell, store, variables)
    results = list(store.script(cell))
    return results[-1] if results else None


def _register_frames(cell: str, store: Store, variables: dict[str, Any]) -> None:
    """A table, source or view keeps its name: a variable that happens to share it must not take its place."""
    refs = (ref for statement in statements(cell) for ref in table_refs(Outliner().statement(statement.nodes)))
    frames = {ref.name for ref in refs if type(variables.get(ref.name)).__module__.partition(".")[0] in _FRAMES}
    if frames:
        taken = {name.lower() for (name,) in store.sql("SHOW TABLES").fetchall()} - store._session.names.frames
        for name in frames:
            if name.lower() not in taken:
                store.register(name, variables[name])
