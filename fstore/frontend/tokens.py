"""SQL as a tree of tokens and brackets, which can be written back exactly.

Printing a parsed query renames its columns and rejects syntax that the parser has not met, so fstore only ever
splices the author's own tokens.
"""

from __future__ import annotations

import bisect
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType
from sqlglot.tokens import Tokenizer

from fstore.api.errors import Error

MOST_CHARACTERS = 20_000_000
MOST_NESTING = 100
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CONSTANT = r"\s*+(?:[-+]?[\d.]++(?:e[-+]?\d++)?|NULL|TRUE|FALSE|(?:[a-z]{4,}\s++)?'(?:[^']++|'')*+')\s*+"
_ROW = rf"\s*+\({_CONSTANT}(?:,{_CONSTANT})*+\)"
_MANY_ROWS = re.compile(rf"(?<=VALUES){_ROW}(?:\s*+,{_ROW}){{500,}}+", re.IGNORECASE)
_STAND_IN = " __fe_rows "
_STRINGS = (TokenType.STRING, TokenType.HEREDOC_STRING, TokenType.BYTE_STRING, TokenType.NATIONAL_STRING)
_KINDS = {
    **dict.fromkeys(_STRINGS, "string"),
    TokenType.IDENTIFIER: "quoted",
    TokenType.VAR: "word",
    TokenType.NUMBER: "number",
}


class _Tokenizer(Tokenizer):
    """DuckDB's quoting, and no keywords. Its whole dialect would take a tenth of a second to import."""

    KEYWORDS = {":=": TokenType.COLON_EQ, "=>": TokenType.FARROW, "::": TokenType.DCOLON, "->": TokenType.ARROW}
    SINGLE_TOKENS = {**Tokenizer.SINGLE_TOKENS, "$": TokenType.PARAMETER}
    VAR_SINGLE_TOKENS = {"$"}
    BYTE_STRINGS = [("e'", "'"), ("E'", "'")]
    BYTE_STRING_ESCAPES = ["'", "\\"]
    HEREDOC_STRINGS = ["$"]
    HEREDOC_TAG_IS_IDENTIFIER = True
    HEREDOC_STRING_ALTERNATIVE = TokenType.PARAMETER


del _Tokenizer._COMMENTS["{#"]  # sqlglot reads Jinja's comments in every dialect, and DuckDB has MAP {#1: 2}


@dataclass(frozen=True, slots=True)
class Token:
    kind: Literal["word", "quoted", "string", "number", "symbol", "spliced", "rows"]
    """`rows` is a whole long list of constant rows, which DuckDB alone need read."""
    written: str
    """As the author wrote it."""
    sql: str
    """As DuckDB gets it."""
    value: str = ""
    """A name or a string without its quotes."""
    word: str = ""
    """A keyword or symbol in upper case, for matching. Empty for a name after a dot."""
    gap: str = " "
    start: int = 0
    line: int = 1
    file: str | None = None

    @property
    def is_name(self) -> bool:
        return self.kind in ("word", "quoted")

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file else f"line {self.line}"


@dataclass(eq=False)
class Branch:
    """Nodes that belong together."""

    nodes: list[Node] = field(default_factory=list)

    word = ""
    is_name = False


@dataclass(eq=False, kw_only=True)
class Group(Branch):
    """Nodes between brackets."""

    open: Token

    def holding(self, nodes: list[Node]) -> Group:
        return Group(nodes, open=self.open)


Node = Token | Branch
Nodes = Sequence[Node]


def tokenize(text: str, file: str | None = None, line: int = 1) -> list[Token]:
    if len(text) > MOST_CHARACTERS:
        raise Error(
            f"the SQL has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}. "
            "Put data in a file, and name many columns with * or COLUMNS(...)."
        ).at(file)
    try:
        found = _scan(text, list(_MANY_ROWS.finditer(text))) or _scan(text, [])
    except TokenError as error:
        raise Error(f"a quote or a comment is not closed ({error.__cause__ or error}).").at(file) from None
    breaks = [match.start() for match in re.finditer("\n", text)]
    tokens: list[Token] = []
    last = 0
    for kind, start, end, value in found:
        written = text[start:end]
        is_word = kind == "symbol" or (kind == "word" and not (tokens and tokens[-1].word == "."))
        gap = "" if start == last else "\n" if "\n" in text[last:start] else " "
        at = line + bisect.bisect_left(breaks, start)
        value = value if kind in ("string", "quoted") else written
        tokens.append(Token(kind, written, written, value, written.upper() if is_word else "", gap, start, at, file))
        last = end
    return tokens


def _scan(text: str, rows: Sequence[re.Match[str]]) -> list[tuple[Any, int, int, str]]:
    """The kind, start, end and value of each token, with one for each of `rows`.

    Empty if one is in a string or comment.
    """
    edges = [0, *(edge for match in rows for edge in match.span()), len(text)]
    shortened = _STAND_IN.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    found, waiting, shift = [], deque(rows), 0
    for token in _Tokenizer().tokenize(shortened):
        if waiting and token.start + shift == waiting[0].start() + 1 and token.token_type == TokenType.VAR:
            match = waiting.popleft()
            found.append(("rows", text.index("(", match.start()), match.end(), ""))
            shift += len(match[0]) - len(_STAND_IN)
        else:
            found.append(
                (_KINDS.get(token.token_type, "symbol"), token.start + shift, token.end + 1 + shift, token.text)
            )
    return [] if waiting else found


def nest(tokens: Sequence[Token]) -> list[Node]:
    """Gather the tokens between each pair of brackets."""
    top: list[Node] = []
    stack: list[Group] = []
    for token in tokens:
        nodes = stack[-1].nodes if stack else top
        if token.word in _CLOSERS:
            stack.append(Group(open=token))
            nodes.append(stack[-1])
            if len(stack) > MOST_NESTING:
                raise Error(f"brackets nest more than {MOST_NESTING} deep. Name the steps with WITH.").at(token.place)
        elif token.word in _CLOSERS.values():
            if not stack or _CLOSERS[stack.pop().open.word] != token.word:
                raise Error(f"syntax error: this {token.word} closes nothing.").at(token.place)
        else:
            nodes.append(token)
    if stack:
        raise Error(f"syntax error: this {stack[-1].open.word} is never closed.").at(stack[-1].open.place)
    return top


def parse(text: str, file: str | None = None, line: int = 1) -> list[Node]:
    return nest(tokenize(text, file, line))


def tokens_of(nodes: Nodes) -> Iterator[Token]:
    """Every token in order, brackets included."""
    for node in nodes:
        if isinstance(node, Token):
            yield node
        elif isinstance(node, Group):
            closer = _CLOSERS[node.open.word]
            yield node.open
            yield from tokens_of(node.nodes)
            yield Token("symbol", closer, closer, closer, closer, "")
        else:
            yield from tokens_of(node.nodes)


def text(nodes: Nodes) -> str:
    """The SQL for DuckDB."""
    return "".join(token.gap + token.sql for token in tokens_of(nodes)).strip()


def written(nodes: Nodes) -> str:
    """What the author wrote, on one line and without comments."""
    return "".join((token.gap and " ") + token.written for token in tokens_of(nodes)).strip()


def canonical(nodes: Nodes) -> tuple[str, ...]:
    """The tokens, for telling whether two texts differ in more than layout."""
    found: list[str] = []
    for token in tokens_of(nodes):
        found += [inner.written for inner in tokenize(token.written)] if token.kind == "rows" else [token.written]
    return tuple(found)


def first(nodes: Nodes) -> Token:
    return next(tokens_of(nodes))


def spliced(nodes: Nodes, sql: str) -> Token:
    """One token that stands for `nodes` and gives DuckDB `sql`."""
    return replace(first(nodes), kind="spliced", written=written(nodes), sql=f" {sql} ", value="", word="")


def mapped(nodes: Nodes, change: Callable[[list[Node]], list[Node]]) -> list[Node]:
    """Apply `change` to the nodes within each bracket, innermost first, and then to the top."""
    return change([node.holding(mapped(node.nodes, change)) if isinstance(node, Group) else node for node in nodes])


def template(sql: str, *fillings: list[Node]) -> list[Node]:
    """Parse SQL, and put the fillings between its empty brackets, in order."""
    rest = iter(fillings)
    return mapped(parse(sql), lambda nodes: nodes or next(rest))


def split(nodes: Nodes, separator: str = ",") -> list[list[Node]]:
    """Divide at a separator, dropping an empty last piece."""
    pieces: list[list[Node]] = [[]]
    for node in nodes:
        if node.word == separator:
            pieces.append([])
        else:
            pieces[-1].append(node)
    return pieces if pieces[-1] else pieces[:-1]


def word_at(nodes: Nodes, index: int) -> str:
    return nodes[index].word if 0 <= index < len(nodes) else ""


def name_at(nodes: Nodes, index: int) -> str | None:
    node = nodes[index] if 0 <= index < len(nodes) else None
    return node.value if isinstance(node, Token) and node.is_name else None


def parens_at(nodes: Nodes, index: int) -> Group | None:
    node = nodes[index] if 0 <= index < len(nodes) else None
    return node if isinstance(node, Group) and node.open.word == "(" else None


def function_at(nodes: Nodes, index: int) -> str | None:
    """The name, in lower case, of the function that is called here."""
    name = name_at(nodes, index)
    return name.lower() if name and parens_at(nodes, index + 1) else None


def functions(nodes: Nodes) -> Iterator[str]:
    """The names of all functions that are called."""
    for index, node in enumerate(nodes):
        if isinstance(node, Branch):
            yield from functions(node.nodes)
        elif name := function_at(nodes, index):
            yield name
