"""Every built-in operator passes the conformance kit."""

import re

import pytest

import fstore
from fstore.testing import check_operator

with fstore.connect() as opened:
    REGISTRY = opened._session.registry
BUILT_IN = sorted(name for name, plugin in REGISTRY.plugins.items() if plugin.startswith("fstore_plugins."))
ABSENT = re.compile(r"example: as written, it fails: (.*(?:which did not import|download).*)")


def test_every_plugin_loads():
    assert REGISTRY.problems == []


@pytest.mark.parametrize("name", BUILT_IN)
def test_conforms(name):
    try:
        check_operator(REGISTRY.operators[name])
    except AssertionError as error:
        if absent := ABSENT.search(str(error)):
            pytest.skip(absent[1])
        raise
