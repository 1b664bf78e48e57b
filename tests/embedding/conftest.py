import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def from_hub():
    """Fetch a model's files, or skip. Returns the folder of their commit."""

    def fetch(model, *files):
        os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_XET_TELEMETRY_ENABLED="0")
        hub = pytest.importorskip("huggingface_hub")
        pytest.importorskip("huggingface_hub.constants").HF_HUB_DISABLE_TELEMETRY = True
        try:
            paths = [hub.hf_hub_download(model, file) for file in files]
        except Exception as error:
            pytest.skip(f"{model} cannot be fetched from the Hugging Face hub: {error}")
        return Path(paths[0]).parent

    return fetch


@pytest.fixture
def copy_model():
    """Copy some of a model's files into a folder."""

    def copy(source, target, *files):
        for file in files:
            (target / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / file, target / file)

    return copy
