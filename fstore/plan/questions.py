"""The questions that the rest of fstore asks about a view. Each is a short walk, whose answer is remembered."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from fstore.plan.lineage import InputColumn, Live, Origins, input_columns, live_columns, value_steps
from fstore.plan.nan import nan_sensitive_columns
from fstore.plan.nodes import Step, UnsupportedError
from fstore.plan.rows import RowFlow, driving_inputs, row_flow


class Plan:
    """A view's steps, with the names of its columns. Where a question takes `outputs`, None means all of them."""

    def __init__(self, root: Step, columns: Iterable[str], batch_functions: Mapping[str, str] | None = None) -> None:
        self.root, self.columns, self.batch_functions = root, list(columns), batch_functions or {}
        self._places = {name.lower(): at for at, name in enumerate(self.columns)}
        self._live: dict[frozenset[int], Live] = {}
        self._flows: dict[object, RowFlow | None] = {}

    @property
    def known_root(self) -> Step:
        """The steps, for those who must understand every one. Raises `UnsupportedError` if the reader did not."""
        for step in self.root.ordered():
            if step.kind == "unknown":
                raise UnsupportedError(step.reason)
        return self.root

    @cached_property
    def origins(self) -> Origins:
        return Origins(self.root)

    def live(self, outputs: Iterable[str] | None = None) -> Live:
        places = self._at(outputs)
        if places not in self._live:
            self._live[places] = live_columns(self.root, places)
        return self._live[places]

    def needed(self, outputs: Iterable[str] | None = None) -> set[InputColumn]:
        """The input columns that the outputs, or the choice of rows, depend on."""
        return input_columns(self.live(outputs))

    def value_sources(self, outputs: Iterable[str]) -> tuple[set[int], set[InputColumn]]:
        """The inputs, and the input columns, from which the values of the outputs are computed."""
        steps = value_steps(self.root, self._at(outputs))
        return {step.input for step in steps if step.kind == "input"}, input_columns(steps)

    def inputs_only_for(self, output: str) -> set[int]:
        """The inputs that are left-joined, or read in a subquery, for this one output and for nothing else."""

        def inputs(outputs: Iterable[str]) -> set[int]:
            live = live_columns(self.root, self._at(outputs), skips=lambda join: True)
            return {step.input for step in live if step.kind == "input"}

        return inputs(self.columns) - inputs(name for name in self.columns if name.lower() != output.lower())

    def rows(
        self, inputs: Collection[int], outputs: Iterable[str] | None = None, positions_count: bool = False
    ) -> RowFlow | None:
        """What becomes of the rows of these inputs, as far as the outputs show. None if they make no difference."""
        names = None if outputs is None else list(outputs)
        key = (frozenset(inputs), self._at(names), positions_count)
        if key not in self._flows:
            self._flows[key] = row_flow(self.live(names), self.origins, inputs, self.batch_functions, positions_count)
        return self._flows[key]

    def origins_of(self, outputs: Sequence[str]) -> frozenset[int]:
        """The outputs as `RowFlow.keys` would name them."""
        return frozenset(self.origins.of_output(self.root, at) for at in self._at(outputs))

    def copy_of(self, output: str) -> InputColumn | None:
        """The input column that an output merely repeats."""
        return self.origins.input_column(self.origins.of_output(self.root, self._places[output.lower()]))

    def driving_inputs(self) -> set[int]:
        return driving_inputs(self.root)

    def nan_sensitive(self, outputs: Iterable[str] | None = None) -> set[InputColumn]:
        return nan_sensitive_columns(self.live(outputs))

    def _at(self, outputs: Iterable[str] | None) -> frozenset[int]:
        return frozenset(range(len(self.columns)) if outputs is None else (self._places[o.lower()] for o in outputs))
