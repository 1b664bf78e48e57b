"""The `fstore` program."""

import gc


def run() -> None:
    # Importing makes many objects and no garbage. Searching them, then and at exit, would be a fifth of the start-up.
    gc.disable()
    from fstore.cli import main

    gc.freeze()
    gc.enable()
    try:
        main(prog_name="fstore")
    finally:
        gc.freeze()  # the same for what the command has imported, such as numba


if __name__ == "__main__":
    run()
