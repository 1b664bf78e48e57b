"""Which of a SELECT's output columns are a call's output and nothing more."""

from fstore.engine.block import Block
from fstore.engine.fits import Origin
from fstore.frontend.calls import only_call
from fstore.frontend.expressions import mentions, reference, replacements, star_at
from fstore.frontend.tokens import Nodes, function_at, name_at, parens_at

OriginsByName = dict[str, Origin | None]


def origins(block: Block) -> dict[str, Origin]:
    """By name in lower case."""
    found: OriginsByName = {}
    for index, entry in reversed(list(enumerate(block.items))):
        nodes = entry.nodes
        is_pattern = function_at(nodes, 0) == "columns" and len(nodes) == 2 and entry.alias is None
        if is_pattern and (group := parens_at(nodes, 1)):
            nodes = group.nodes
            if star_at(nodes) is None:
                found = dict(block.source.origins()) | found
                continue
        if call := only_call(nodes):
            values = block.binder.results[call].values
            found |= {name.lower(): value.origin for name, value in zip(block.names[index], values, strict=True)}
        elif (at := star_at(nodes)) is not None:
            found |= _of_star(block, nodes, at)
        elif name := entry.alias or reference(nodes):
            found[name.lower()] = block.source.origin(nodes)
    return {name: origin for name, origin in found.items() if origin}


def _of_star(block: Block, nodes: Nodes, at: int) -> OriginsByName:
    found: OriginsByName = dict(block.source.origins(name_at(nodes, at - 2)))
    left_out = mentions(nodes[at:], qualified=True) if any(node.word == "RENAME" for node in nodes) else set()
    replaced: OriginsByName = {}
    for start in range(at, len(nodes) - 1):
        group = parens_at(nodes, start + 1)
        listed = group.nodes if group else nodes[start + 1 :]
        if nodes[start].word in ("EXCLUDE", "EXCEPT"):
            left_out |= mentions(listed if group else listed[:1], qualified=True)
    for entry in replacements(nodes[at:]):
        values = block.binder.results[call].values if (call := only_call(entry.nodes)) else []
        replaced[(entry.alias or "").lower()] = values[0].origin if len(values) == 1 else None
    return {name: origin for name, origin in found.items() if name not in left_out} | replaced
