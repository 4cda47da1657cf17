"""Mutants of an app: mutmut's operators, and the deletion of each statement."""

import difflib
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst
import libcst.matchers as m
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.mutators import mutation_operators

from benchmarks.detection.subjects import Subject

# `string.wrap` already turns each string into another, so these two would count most such changes three times.
_LEFT_OUT = "string.lower", "string.upper"
# A client that lost its address would fall back on the real service's, so no mutant may touch one.
_ADDRESS = re.compile(
    r'base_(?:url|addresses)=[\w.]+|address = .*|(?:return |\w\()(?:os.environ\["\w+_URL"]|"http.*?")'
)
_DOCSTRING = m.SimpleStatementLine([m.Expr(m.SimpleString())])
_IMPORT = m.SimpleStatementLine([m.Import() | m.ImportFrom()])
_STATEMENTS = cst.SimpleStatementLine, cst.If, cst.For, cst.While, cst.With, cst.Try


@dataclass(frozen=True)
class Mutant:
    id: str
    """Follows from the mutated source, so a result is never taken for that of other code."""
    app: str
    file: str
    line: int
    operator: str
    diff: str
    source: str


def mutants_of(subject: Subject) -> list[Mutant]:
    found = {}
    for file in subject.files:
        original = (subject.package / file).read_text()
        wrapper = MetadataWrapper(cst.parse_module(original))
        places = wrapper.resolve(PositionProvider)
        for node, operator, replacement in _changes(wrapper.module):
            source = wrapper.module.deep_replace(node, replacement).code
            keeps_addresses = _ADDRESS.findall(source) == _ADDRESS.findall(original)
            if source != original and keeps_addresses and _compiles(source):
                id = f"{subject.name}:{hashlib.sha256(source.encode()).hexdigest()[:8]}"
                line, diff = places[node].start.line, _diff(original, source)
                found.setdefault(id, Mutant(id, subject.name, file, line, operator, diff, source))
    return list(found.values())


def shuffled(mutants: list[Mutant], seed: int) -> list[Mutant]:
    """Any start of this list is a fair sample, and an edit to one file leaves the others' mutants in their order."""
    return sorted(mutants, key=lambda mutant: hashlib.sha256(f"{seed}:{mutant.id}".encode()).digest())


def _changes(parent: cst.CSTNode) -> Iterator[tuple[cst.CSTNode, str, cst.CSTNode]]:
    for node in parent.children:
        if isinstance(node, cst.Annotation) or m.matches(node, _DOCSTRING | _IMPORT):
            continue
        if isinstance(node, _STATEMENTS):
            nothing = cst.SimpleStatementLine([cst.Pass()])
            is_elif = isinstance(parent, cst.If)
            yield node, "deletion", cst.Else(cst.IndentedBlock([nothing])) if is_elif else nothing
        for kind, name, operator in mutation_operators:
            if isinstance(node, kind) and name not in _LEFT_OUT:
                yield from ((node, name, replacement) for replacement in operator(node))
        yield from _changes(node)


def _compiles(source: str) -> bool:
    try:
        compile(source, "mutant", "exec")
    except SyntaxError:
        return False
    return True


def _diff(original: str, source: str) -> str:
    lines = [*difflib.unified_diff(original.splitlines(), source.splitlines(), n=0)][2:]
    return "\n".join(f"{line[0]} {line[1:].strip()}" for line in lines if line[0] != "@" and line[1:].strip())
