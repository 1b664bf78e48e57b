"""Every built-in operator passes the conformance kit."""

import inspect
import re

import pytest

import fstore
from fstore.api import TableOperator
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


def test_a_column_operator_that_asks_whether_it_trains_declares_it():
    """The transformer's quick path takes a built-in operator at its word."""
    asking = set()
    for operator in (REGISTRY.operators[name] for name in BUILT_IN):
        own = [inspect.getsource(base) for base in operator.__mro__ if base.__module__.startswith("fstore_plugins.")]
        if not issubclass(operator, TableOperator) and re.search(r"\.(training|learned)\b", "".join(own)):
            asking.add(operator)
    assert asking
    assert [operator.name for operator in asking if not operator.trains_otherwise] == []
