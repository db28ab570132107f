"""Cosmic Ray's mutants of the code under test, and a seeded sample of them."""

from __future__ import annotations

import ast
import difflib
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code


class Mutant(NamedTuple):
    file: str
    source: str
    operator: str
    occurrence: int
    line: int
    column: int

    def mutated(self) -> str:
        return mutate_code(self.source, plugins.get_operator(self.operator)(), self.occurrence)

    def is_python(self) -> bool:
        """Not so if the tool has taken the `**` of `{**a, **b}` for an operator."""
        try:
            ast.parse(self.mutated())
        except SyntaxError:
            return False
        return True

    def diff(self) -> str:
        lines = difflib.unified_diff(self.source.splitlines(), self.mutated().splitlines(), n=0)
        return "\n".join(f"    {each[0]} {each[1:].strip()}" for each in list(lines)[3:])

    def is_constant(self) -> bool:
        """Is it outside every function, so that it runs once, at import?"""
        return not any(isinstance(each, ast.FunctionDef) for each in self._statements())

    def lines(self) -> range:
        """A test must run one of these to meet the mutant."""
        if self.is_constant():
            return range(self.source.count("\n") + 1)  # any line may use it
        return _span(self._statements()[-1])  # the innermost, since the walk is breadth first

    def _statements(self) -> list[ast.AST]:
        return [each for each in ast.walk(ast.parse(self.source)) if self.line in _span(each)]


def _span(node: ast.AST) -> range:
    if not isinstance(node, ast.stmt):
        return range(0)
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)


def mutants_of(folder: Path, file: str) -> Iterator[Mutant]:
    """Without those inside type annotations, which never run."""
    source = (folder / file).read_text()
    annotations = [
        ((found.lineno, found.col_offset), (found.end_lineno, found.end_col_offset))
        for node in ast.walk(ast.parse(source))
        if (found := getattr(node, "annotation", None) or getattr(node, "returns", None))
    ]
    nodes = list(ast_nodes(get_ast(source)))
    for name in plugins.operator_names():
        kind = plugins.get_operator(name)
        if kind.arguments():  # these do nothing until they are told which variables to change
            continue
        operator = kind()
        starts = (start for node in nodes for start, _ in operator.mutation_positions(node))
        for occurrence, start in enumerate(starts):
            if not any(first <= start < last for first, last in annotations):
                yield Mutant(file, source, name, occurrence, *start)


def sample(mutants: Iterable[Mutant], size: int, seed: int) -> list[Mutant]:
    """Ranked by a hash of their text, so that an edit elsewhere keeps most of the sample."""
    seen: Counter[tuple[str, ...]] = Counter()

    def rank(mutant: Mutant) -> bytes:
        line = mutant.source.split("\n")[mutant.line - 1]
        key = (mutant.operator, line[: mutant.column].strip(), line[mutant.column :])
        seen[key] += 1
        return hashlib.sha256(repr((seed, key, seen[key])).encode()).digest()

    chosen = islice(filter(Mutant.is_python, sorted(mutants, key=rank)), size)
    return sorted(chosen, key=lambda each: (each.file, each.line))
