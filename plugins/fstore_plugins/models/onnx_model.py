"""A model that was trained elsewhere, run by ONNX Runtime."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from fstore.api import (
    Columns,
    Error,
    Input,
    MultiColumnOperator,
    Output,
    Outputs,
    arrow_function,
    listed,
    require,
    sql,
    suggest,
    types,
)

_DTYPES = {"float": "float32", "double": "float64", "int64": "int64", "int32": "int32", "bool": "bool", "string": "O"}


@dataclass(frozen=True)
class OnnxFile:
    content: bytes
    feeds: dict[str, list[int]]
    """For each of the model's inputs, the places of the call's columns that fill it."""
    output: str
    suffixes: list[str]
    """Of the columns that it gives."""
    skipped: int
    """How many of the output's first columns are left out: 1 for the probabilities of two classes."""


@dataclass(frozen=True)
class Onnx(MultiColumnOperator[OnnxFile]):
    """Run a model from an ONNX file. The version stores the file's bytes, so it needs the file only at fit.

    The columns fill the model's inputs in order, or by name if it has an input for each name. A row with a missing
    input gets NULL, unless `missing` says otherwise.
    """

    name = "fe_onnx"
    example = (
        "SELECT x, round(fe_onnx(x, model := from_base64(  -- a sigmoid; more usual is model := 'model.onnx'\n"
        "    'CAg6OgoPCgF4EgF5IgdTaWdtb2lkEgFnWhEKAXgSDAoKCAESBgoACgIIAWIRCgF5EgwKCggBEgYKAAoCCAFCBAoAEA0='\n"
        ")), 3) AS chance FROM range(3) t(x)"
    )
    accepts = "values"

    model: str | bytes
    """The file's path from the project's folder, or its content as a BLOB."""
    output: str | None = None
    """Which of the model's outputs to give. By default its probabilities, and of two classes only the second's; or
    else its first."""
    missing: Literal["null", "nan"] = "null"
    """With nan, a missing number reaches the model as NaN. That is for a model that was trained on such rows."""

    @classmethod
    def outside(cls, parameters: Mapping[str, Any], root: Path) -> object:
        return xxhash.xxh3_128_hexdigest(_read(parameters["model"], root))

    def fit(self, xs: Columns) -> OnnxFile:
        content = _read(self.model, xs.call.root)
        session = _session(content)
        feeds, output = _feeds(session.get_inputs(), xs.values), self._output(session.get_outputs())
        trial = [
            np.array([0.0 if types.is_float(x.type) else x.min], object) for x in xs
        ]  # a model may refuse other codes
        first = _Runner(content, feeds, output).raw(trial)[0]
        if not isinstance(first, dict) and np.asarray(first).dtype.kind not in "biuf":
            raise Error(f"the output {output} of the model is text. Give output := one that holds numbers.")
        suffixes = list(map(str, first if isinstance(first, dict) else range(1, np.size(first) + 1)))
        skipped = int(len(suffixes) == 2 and (isinstance(first, dict) or "prob" in output.lower()))
        return OnnxFile(content, feeds, output, suffixes[skipped:], skipped)

    def _output(self, outputs: Sequence[Any]) -> str:
        names: list[str] = [one.name for one in outputs]
        if self.output is not None and self.output not in names:
            raise Error(f"the model has no output {self.output}.{suggest(self.output, names)}")
        return self.output or next((name for name in names if "prob" in name.lower()), names[0])

    def apply(self, xs: Sequence[Input], state: OnnxFile) -> Outputs:
        _session(state.content)  # a model that this release cannot read is refused now, with its place
        names = [f"c{at}" for at in range(len(state.suffixes))]
        kinds = ["VARCHAR" if types.is_text(x.type) else "BIGINT" if types.is_integer(x.type) else "DOUBLE" for x in xs]
        runner = _Runner(state.content, state.feeds, state.output)
        passes_nan = [self.missing == "nan" and kind != "VARCHAR" for kind in kinds]
        result = arrow_function(
            partial(_over_arrow, runner, state.skipped, names, passes_nan),
            *(x.cast("DOUBLE" if nan else kind) for x, kind, nan in zip(xs, kinds, passes_nan, strict=True)),
            returns=f"STRUCT({', '.join(f'{name} DOUBLE' for name in names)})",
            for_row=partial(_over_row, runner, state.skipped, names, passes_nan),
        )
        values = [sql("struct_extract({}, {})", result, name, type="DOUBLE") for name in names]
        return values[0] if len(values) == 1 else list(map(Output, values, state.suffixes))

    @classmethod
    def summary(cls, state: OnnxFile) -> Mapping[str, Any]:
        return {"model": xxhash.xxh3_64_hexdigest(state.content), "bytes": len(state.content), "output": state.output}


def _read(model: str | bytes, root: Path) -> bytes:
    if isinstance(model, bytes):
        return model
    try:
        return (root / model).read_bytes()
    except OSError as error:
        raise Error(f"cannot read {model}: {error.strerror}. Give its path from the project's folder.") from None


@lru_cache(16)
def _session(content: bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import, which already sends an event
    runtime = require("onnxruntime", "models")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised too
    options.intra_op_num_threads = 1  # DuckDB's threads each bring a batch
    try:
        return runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise Error(
            f"ONNX Runtime {runtime.__version__} cannot load the model: {str(error).strip()} Export it as one file, "
            "with no external data, for an opset that this release knows."
        ) from error


def _feeds(inputs: Sequence[Any], xs: Sequence[Input]) -> dict[str, list[int]]:
    widths = [_width(one, len(xs) if len(inputs) == 1 else 1) for one in inputs]
    if sum(widths) != len(xs):
        wanted = listed(f"{one.name} ({width})" for one, width in zip(inputs, widths, strict=True))
        raise Error(f"is given {len(xs)} columns, and the model takes {sum(widths)}: {wanted}. Give those.")
    names = [x.name.lower() for x in xs]
    if sorted(names) == sorted(one.name.lower() for one in inputs):
        feeds = {one.name: [names.index(one.name.lower())] for one in inputs}
    else:
        places = iter(range(len(xs)))
        feeds = {one.name: [next(places) for _ in range(width)] for one, width in zip(inputs, widths, strict=True)}
    for one in inputs:
        for x in (xs[at] for at in feeds[one.name]):
            if not _suits(x.type, _dtype(one)):
                raise Error(f"the model's input {one.name} is {one.type}, but {x.name} is {x.type}. Cast or encode it.")
    return feeds


def _width(input: Any, otherwise: int) -> int:
    if len(input.shape) not in (1, 2):
        raise Error(f"the model's input {input.name} has the shape {input.shape}. Export it for rows of columns.")
    return 1 if len(input.shape) == 1 else input.shape[1] if isinstance(input.shape[1], int) else otherwise


def _dtype(input: Any) -> np.dtype[Any]:
    if (name := _DTYPES.get(input.type.removeprefix("tensor(").removesuffix(")"))) is None:
        raise Error(f"the model's input {input.name} is {input.type}. Export it for numbers or text.")
    return np.dtype(name)


def _suits(type: str, dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "O":
        return types.is_text(type)
    return type == "BOOLEAN" or (types.is_numeric(type) if dtype.kind == "f" else types.is_integer(type))


class _Runner:
    """It holds no session, so that it can be sent to a worker."""

    def __init__(self, content: bytes, feeds: Mapping[str, list[int]], output: str) -> None:
        self.content, self.outputs = content, [output]
        inputs = _session(content).get_inputs()
        self.inputs = [(one.name, feeds[one.name], _dtype(one), len(one.shape) == 1) for one in inputs]
        self.takes_one_row = any(one.shape[0] == 1 for one in inputs)

    def raw(self, columns: Sequence[NDArray[Any]]) -> Any:
        """The output, with an item for each row."""
        if self.takes_one_row and len(columns[0]) > 1:
            return [self.raw([column[at : at + 1] for column in columns])[0] for at in range(len(columns[0]))]
        feed = {}
        for name, places, dtype, is_flat in self.inputs:
            matrix = np.column_stack([columns[at] for at in places]).astype(dtype)
            feed[name] = matrix[:, 0] if is_flat else matrix
        return _session(self.content).run(self.outputs, feed)[0]

    def one(self, values: Sequence[Any]) -> list[float]:
        feed = {}
        for name, places, dtype, is_flat in self.inputs:
            row = [values[at] for at in places]
            feed[name] = np.array(row if is_flat else [row], dtype)
        [result] = _session(self.content).run(self.outputs, feed)
        return list(result[0].values()) if type(result) is list else result.ravel().tolist()


def _over_arrow(
    runner: _Runner, skipped: int, names: list[str], passes_nan: list[bool], *columns: pa.Array
) -> pa.Array:
    whole = np.ones(len(columns[0]), bool)
    for column, nan in zip(columns, passes_nan, strict=True):
        if column.null_count and not nan:
            whole &= column.is_valid().to_numpy(zero_copy_only=False)
    results = np.full((len(names), len(whole)), np.nan)
    if whole.any():
        raw = runner.raw([column.filter(whole).to_numpy(zero_copy_only=False) for column in columns])
        rows = [list(row.values()) for row in raw] if isinstance(raw[0], dict) else raw
        results[:, whole] = np.reshape(rows, (len(raw), -1))[:, skipped:].T
    return pa.StructArray.from_arrays([pa.array(values, mask=~np.isfinite(values)) for values in results], names)


def _over_row(runner: _Runner, skipped: int, names: list[str], passes_nan: list[bool], *values: Any) -> dict[str, Any]:
    if None in values:
        if any(value is None and not nan for value, nan in zip(values, passes_nan, strict=True)):
            return dict.fromkeys(names)
        values = tuple(math.nan if value is None else value for value in values)
    results = runner.one(values)[skipped:]
    return {name: float(x) if math.isfinite(x) else None for name, x in zip(names, results, strict=True)}
