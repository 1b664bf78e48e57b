import uuid

import pytest

import fstore
from servers import redis_server


@pytest.fixture(scope="session")
def windows_redis(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture(params=["sqlite", "redis"])
def online_store(request, project):
    """An empty project with each kind of online store."""
    settings = ""
    if request.param == "redis":
        settings = f'[online]\nurl = "{request.getfixturevalue("windows_redis")}"\nprefix = "{uuid.uuid4().hex}"\n'
    with fstore.connect(project({"fstore.toml": settings})) as store:
        yield store
