"""Models as operators: scikit-learn's estimators, and ONNX files."""

from typing import Any

from fstore.api import Operator, hookimpl
from fstore_plugins.models.estimator import Sklearn
from fstore_plugins.models.onnx_model import Onnx


@hookimpl
def fstore_operators() -> list[type[Operator[Any]]]:
    return [Onnx, Sklearn]
