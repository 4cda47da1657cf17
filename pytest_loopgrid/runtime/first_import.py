"""Find a function by its dotted name, when importing its module may already call it.

What the name stands for is only known once the module has bound it. So the modules that load meanwhile are compiled
with a look at the name after each statement, and from then on the function refuses to run.
"""

import ast
import pkgutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import reduce
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any

from pytest_loopgrid.runtime import gates, refusals
from pytest_loopgrid.runtime.patching import patched
from pytest_loopgrid.runtime.refusals import ContainmentError, refuse
from pytest_loopgrid.runtime.user_code import installed_package, is_users

_LOOK = "the look"


def resolve(name: str, functions_in: Callable[[object], list[object]]) -> object:
    gates.watch_the_process()
    watch, get_code = _Watch(name.replace(":", "."), functions_in), SourceFileLoader.get_code

    def watched_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        is_on_the_way = watch.name.startswith(f"{fullname}.")
        if is_on_the_way or (is_users(loader.path) and not installed_package(loader.path)):
            return watch.compiled(loader, fullname)
        return get_code(loader, fullname)

    try:
        with patched(SourceFileLoader, "get_code", watched_code):
            found = pkgutil.resolve_name(name)
        for namesake in watch.refusing.keys() - watch.gates_of(found) if watch.refusing else ():
            watch.refusing.pop(namesake).close()
    finally:
        for refusal in watch.refusing.values():  # the module may have started a thread
            refusals.keep_up(refusal)
    if watch.was_called:  # and the module swallowed the error
        raise ContainmentError(f"pytest-loopgrid: {watch.message}")
    return found


class _Watch:
    def __init__(self, name: str, functions_in: Callable[[object], list[object]]) -> None:
        self.name, self._functions_in = name, functions_in
        self.refusing: dict[gates.Gate, ExitStack] = {}
        self.was_called = False
        self.message = (
            f"{name} was called while replace() imported it, and was refused. "
            'Put the code that starts the app under `if __name__ == "__main__":`.'
        )

    def compiled(self, loader: SourceFileLoader, module: str) -> CodeType:
        tree = ast.parse(loader.get_data(loader.path), loader.path)
        _add_looks(tree, module)
        code = compile(ast.fix_missing_locations(tree), loader.path, "exec", dont_inherit=True)
        return gates.gated(code.replace(co_consts=tuple(self if each == _LOOK else each for each in code.co_consts)))

    def look(self, module: str) -> None:
        """Another module may define what the named one goes on to import, so there the last name is tried."""
        path = self.name.removeprefix(f"{module}.").split(".")
        first, *rest = path if self.name.startswith(f"{module}.") else path[-1:]
        with suppress(AttributeError, KeyError):
            for gate in self.gates_of(reduce(getattr, rest, vars(sys.modules[module])[first])) - self.refusing.keys():
                self.refusing.setdefault(gate, ExitStack()).enter_context(gate.answered_by(self._refuse))

    def gates_of(self, found: object) -> set[gates.Gate]:
        return {gates.install(each) for each in self._functions_in(found) if isinstance(each, FunctionType)}

    def _refuse(self, /, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        self.was_called = True
        refuse(self.message)


def _add_looks(node: ast.AST, module: str) -> None:
    """In the module's own scope. A docstring and `from __future__` have to stay first."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
        return
    for child in ast.iter_child_nodes(node):
        _add_looks(child, module)
    for field, value in ast.iter_fields(node):
        if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
            setattr(node, field, [each for statement in value for each in (statement, *_look_after(statement, module))])


def _look_after(statement: ast.stmt, module: str) -> list[ast.stmt]:
    if isinstance(statement, ast.Expr) or (isinstance(statement, ast.ImportFrom) and statement.module == "__future__"):
        return []
    look = ast.Call(ast.Attribute(ast.Constant(_LOOK), "look", ast.Load()), [ast.Constant(module)], [])
    return [ast.copy_location(ast.Expr(look), statement)]
