"""An estimator from its dotted name and its parameters in SQL."""

import importlib
import inspect
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from fstore.api import Error, suggest


def built(name: str, params: Mapping[str, Any], seed: int) -> Any:
    estimator = _instance(_imported(name), name)
    if name.startswith("lightgbm."):
        estimator.set_params(verbose=-1)  # it would print among the rows
    for key in sorted(params, key=lambda key: key.count("__")):  # an inner estimator before its own parameters
        known = estimator.get_params()
        takes_any = any(one.kind is one.VAR_KEYWORD for one in inspect.signature(type(estimator)).parameters.values())
        if key not in known and not takes_any:
            raise Error(f"{name} has no parameter {key}.{suggest(key, known)}")
        estimator.set_params(**{key: _value(params[key], known.get(key))})
    unseeded = [key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None]
    return estimator.set_params(**dict.fromkeys(unseeded, seed))


def _imported(name: str) -> Any:
    path, _, last = name.rpartition(".")
    if not path or not all(part.isidentifier() for part in name.split(".")):
        raise Error(f"estimator cannot be '{name}'. Give its module too, as in 'sklearn.linear_model.Ridge'.")
    try:
        module = importlib.import_module(path)
    except (ImportError, OSError) as error:
        raise Error(f"needs {path}, which did not import ({error}). Install it, or mend the name.") from error
    try:
        return getattr(module, last)
    except ImportError as error:  # one of scikit-learn's experimental estimators
        raise Error(f"cannot use {name}: {str(error).partition('.')[0]}.") from error
    except AttributeError:
        raise Error(f"{path} has no {last}.{suggest(last, (one for one in dir(module) if one[0].isupper()))}") from None


def _instance(kind: Any, name: str) -> Any:
    if not (isinstance(kind, type) and hasattr(kind, "fit") and hasattr(kind, "get_params")):
        raise Error(f"{name} is no scikit-learn estimator. Name a class that has fit and get_params.")
    parameters = inspect.signature(kind).parameters.values()
    required = [one.name for one in parameters if one.default is one.empty and one.kind is not one.VAR_KEYWORD]
    return kind(**dict.fromkeys(required))  # `params` then sets them, or the fit says which is lacking


def _value(value: Any, default: Any = None) -> Any:
    """SQL has one kind of list, reads 0.5 as a decimal, and can only name an inner estimator or a function."""
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, list | tuple):
        items = [_value(item) for item in value]
        return tuple(items) if isinstance(default, tuple) else items
    if isinstance(value, Mapping):
        return {key: _value(item) for key, item in value.items()}
    if isinstance(value, str) and value.startswith(("sklearn.", "lightgbm.")):
        named = _imported(value)
        return _instance(named, value) if isinstance(named, type) else named
    return value
