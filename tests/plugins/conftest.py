import os
import subprocess
import sys
from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """Install a package into a folder of its own, and return a function that runs Python with that on its path."""

    def into_folder(package):
        target = tmp_path_factory.mktemp("site")
        offline = ["--no-build-isolation", "--no-index"] if find_spec("hatchling") else []
        pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, *offline, "--target", target, package], check=True)

        def python(*arguments, cwd=None, status=0):
            done = subprocess.run(
                [sys.executable, *map(str, arguments)],
                cwd=cwd or target.parent,
                env=os.environ | {"PYTHONPATH": str(target)},
                capture_output=True,
                text=True,
            )
            assert done.returncode == status, done.stdout + done.stderr
            return done.stdout

        python.site = target
        return python

    return into_folder
