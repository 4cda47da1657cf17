"""Code that takes the place of a function's own and passes each call on to a receiver."""

import inspect
from functools import lru_cache
from types import CodeType

_RECEIVER, _DOC = "the receiver", "the docstring"


def lookalike(real: CodeType, receiver: object) -> CodeType:
    """With the parameters, docstring and place of the real code, so that `inspect` finds no difference."""
    names = iter(real.co_varnames)
    positional = [next(names) for _ in range(real.co_argcount)]
    keywords = [next(names) for _ in range(real.co_kwonlyargcount)]
    rest = [f"*{next(names)}"] if real.co_flags & inspect.CO_VARARGS else []
    named = [f"**{next(names)}"] if real.co_flags & inspect.CO_VARKEYWORDS else []
    arguments = [*positional, *rest, *(f"{name}={name}" for name in keywords), *named]
    if real.co_posonlyargcount:
        positional.insert(real.co_posonlyargcount, "/")
    parameters = [*positional, *(rest or ["*"] * bool(keywords)), *keywords, *named]
    code = _filled(real, receiver, ", ".join(parameters), ", ".join(arguments))
    return code.replace(co_filename=real.co_filename, co_firstlineno=real.co_firstlineno)


def of_any_arguments(real: CodeType, receiver: object) -> CodeType:
    return _filled(real, receiver, "*_arguments, **_keywords", "*_arguments, **_keywords")


def _filled(real: CodeType, receiver: object, parameters: str, arguments: str) -> CodeType:
    code = _template(parameters, arguments, real.co_freevars, bool(real.co_flags & inspect.CO_COROUTINE))
    doc = next((each for each in real.co_consts[:1] if isinstance(each, str)), None)
    swaps: dict[object, object] = {_RECEIVER: receiver, _DOC: doc}
    constants = tuple(swaps.get(each, each) for each in code.co_consts)
    return code.replace(co_consts=constants, co_name=real.co_name, co_qualname=real.co_qualname)


@lru_cache(maxsize=256)
def _template(parameters: str, arguments: str, cells: tuple[str, ...], is_async: bool) -> CodeType:
    """Python only accepts code with the same closure cells. The lambda hands them, and the globals, to the receiver."""
    names = ", ".join(cells)
    call = f"{'await ' * is_async}{_RECEIVER!r}.{'a' * is_async}call(lambda: [{names}], {arguments})"
    source = f"def outer({names}):\n {'async ' * is_async}def forward({parameters}): {_DOC!r}; return {call}"
    outer = compile(source, "<loopgrid stand-in>", "exec").co_consts[0]
    return next(each for each in outer.co_consts if isinstance(each, CodeType))
