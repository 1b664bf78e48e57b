"""The interactive shell, with history and completion where Python has readline."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from fstore import Error, Store
from fstore.cli.terminal import say
from fstore.frontend.tokens import tokenize

_HISTORY = Path("~/.fstore_history")


def shell(store: Store, execute: Callable[[str], None]) -> None:
    say("End a statement with ; and leave with Ctrl-D. Tab completes. FROM fe_operators(); lists the operators.")
    script = ""
    with _line_editing(store):
        while True:
            try:
                line = input("   ...> " if script else "fstore> ")
                if not script and line.strip(" ;").lower() in ("exit", "quit", ".exit", ".quit", "\\q"):
                    return None
                script += line + "\n" if script or line.strip() else ""
                if _is_complete(script):
                    whole, script = script, ""
                    execute(whole)
            except Error as error:
                say(f"Error: {error}")
            except KeyboardInterrupt:
                script = ""
                say("")
            except EOFError:
                return say("")


def _is_complete(script: str) -> bool:
    try:
        return [token.word for token in tokenize(script)[-1:]] == [";"]
    except Error:  # inside a quote
        return False


@contextlib.contextmanager
def _line_editing(store: Store) -> Iterator[None]:
    try:
        import readline
    except ImportError:
        yield
        return
    matches: list[str] = []

    def complete(prefix: str, index: int) -> str | None:
        matches[:] = matches if index else store.completions(prefix)
        return matches[index] if index < len(matches) else None

    readline.set_completer(complete)
    readline.set_history_length(1000)
    readline.parse_and_bind("bind ^I rl_complete" if "libedit" in (readline.__doc__ or "") else "tab: complete")
    with contextlib.suppress(OSError):
        readline.read_history_file(_HISTORY.expanduser())
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            readline.write_history_file(_HISTORY.expanduser())
