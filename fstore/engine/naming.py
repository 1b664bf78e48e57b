"""The names of calls' outputs."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from fstore.api.operators import Output
from fstore.engine.fits import Fit, Value
from fstore.frontend.outline import PREFIX


class ProposedName(NamedTuple):
    """The name that an output would like."""

    name: str
    second: str | None = None
    is_alias: bool = False


def prefix_of(fit: Fit, output: Output) -> Value | None:
    """The input after which an output is named; None if it is named after the operator."""
    return fit.values[output.input or 0] if output.input is not None or len(fit.values) == 1 else None


def proposed_name(fit: Fit, output: Output, alias: str | None = None, several: bool = False) -> ProposedName:
    """`several` says that the alias covers more than one fit."""
    source = prefix_of(fit, output)
    operator = fit.operator.name.removeprefix(PREFIX)
    prefix = source.label if source else operator
    shared = several or (output.input is not None and len(fit.values) > 1)
    if alias is not None:
        prefix = f"{alias}_{prefix}" if shared else alias
    if output.suffix is not None:
        return ProposedName(f"{prefix}_{output.suffix}")
    return ProposedName(
        prefix, f"{prefix}_{operator}" if alias is None and source else None, alias is not None and not shared
    )


def unique_names(proposals: Sequence[Sequence[ProposedName]], plain: Iterable[str]) -> list[list[str]]:
    """Unique names for each call's proposals. Plain columns claim first, then aliases, then the calls in order."""
    taken = {name.lower() for name in plain}
    entries = [(call, at, proposal) for call, own in enumerate(proposals) for at, proposal in enumerate(own)]
    entries.sort(key=lambda entry: (not entry[2].is_alias, entry[0], entry[2].name.encode()))
    names = [[""] * len(own) for own in proposals]

    def claim(call: int, at: int, options: Iterable[str | None]) -> bool:
        name = next((option for option in options if option and option.lower() not in taken), None)
        if name:
            taken.add(name.lower())
            names[call][at] = name
        return name is not None

    clashing = [
        (call, at, proposal) for call, at, proposal in entries if not claim(call, at, (proposal.name, proposal.second))
    ]
    for call, at, proposal in clashing:  # numbered last, so that none takes the name of a category that ends in _2
        claim(call, at, (f"{proposal.second or proposal.name}_{number}" for number in count(2)))
    return names
