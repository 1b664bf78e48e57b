"""The questions that the rest of fstore asks about a view. Each is a short walk, whose answer is remembered."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from fstore.plan.lineage import InputColumn, Live, Origins, input_columns, live_columns, value_steps
from fstore.plan.nan import nan_sensitive_columns
from fstore.plan.nodes import Step, UnsupportedError
from fstore.plan.rows import CrossRowStep, RowFlow, driving_steps, row_flow


class Plan:
    """A view's steps, with the names of its columns. Where a question takes `outputs`, None means all of them."""

    def __init__(
        self,
        root: Step,
        columns: Iterable[str],
        batch_functions: Mapping[str, str] | None = None,
        views: Mapping[Step, Collection[int]] | None = None,
    ) -> None:
        """`batch_functions` is as for `row_flow`. `views` has the last step of each view, and the places of its key."""
        self.root, self.columns = root, list(columns)
        self.batch_functions, self.views = batch_functions or {}, views or {}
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
        places = self.places(outputs)
        if places not in self._live:
            self._live[places] = live_columns(self.root, places)
        return self._live[places]

    def needed(self, outputs: Iterable[str] | None = None) -> set[InputColumn]:
        """The input columns that the outputs, or the choice of rows, depend on."""
        return input_columns(self.live(outputs))

    def value_sources(self, outputs: Iterable[str]) -> tuple[set[int], set[InputColumn]]:
        """The inputs, and the input columns, from which the values of the outputs are computed."""
        steps = value_steps(self.root, self.places(outputs))
        return {step.input for step in steps if step.input >= 0}, input_columns(steps)

    def inputs_only_for(self, output: str) -> set[int]:
        """The inputs that are left-joined, or read in a subquery, for this one output and for nothing else."""

        def inputs(outputs: Iterable[str]) -> set[int]:
            live = live_columns(self.root, self.places(outputs), skips=lambda join: True)
            return {step.input for step in live if step.kind == "input"}

        return inputs(self.columns) - inputs(name for name in self.columns if name.lower() != output.lower())

    def rows(
        self, inputs: Collection[int], outputs: Iterable[str] | None = None, positions_count: bool = False
    ) -> RowFlow | None:
        """What becomes of the rows of these inputs, as far as the outputs show. None if they make no difference."""
        names = None if outputs is None else list(outputs)
        key = (frozenset(inputs), self.places(names), positions_count)
        if key not in self._flows:
            live = self.live(names)
            self._flows[key] = row_flow(live, lambda: self.origins, inputs, self.batch_functions, positions_count)
        return self._flows[key]

    def batch_statistics(self, inputs: Collection[int], outputs: Iterable[str]) -> list[CrossRowStep]:
        """The author's windows and aggregates over these inputs' rows, but for those within a view's entity."""
        flow = self.rows(inputs, outputs)
        found = [step for step in flow.mixed_by if step.is_statistic and not step.call] if flow else []
        for view in driving_steps(self.root) if found else ():
            if places := self.views.get(view):
                entity = {self.origins.of_output(view, at) for at in places}
                found = [step for step in found if not entity <= step.keys]
        return found

    def origins_of(self, outputs: Sequence[str]) -> frozenset[int]:
        """The outputs as `RowFlow.keys` would name them."""
        return frozenset(self.origins.of_output(self.root, at) for at in self.places(outputs))

    @cached_property
    def outputs_by_origin(self) -> Mapping[int, str]:
        """An output that has each value, as `origins` numbers them."""
        return {self.origins.of_output(self.root, at): name for at, name in enumerate(self.columns)}

    def copy_of(self, output: str) -> InputColumn | None:
        """The input column that an output merely repeats."""
        return self.origins.input_column(self.origins.of_output(self.root, self._places[output.lower()]))

    def driving_inputs(self) -> set[int]:
        """The inputs whose rows the output's rows follow."""
        return {step.input for step in driving_steps(self.root) if step.kind == "input"}

    def nan_sensitive(self, outputs: Iterable[str] | None = None) -> set[InputColumn]:
        return nan_sensitive_columns(self.live(outputs))

    def places(self, outputs: Iterable[str] | None) -> frozenset[int]:
        """Where the outputs stand. A name that is none of them is passed over."""
        if outputs is None:
            return frozenset(range(len(self.columns)))
        return frozenset(self._places[name] for name in map(str.lower, outputs) if name in self._places)
