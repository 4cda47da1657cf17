"""Change a command so that any Python it starts is guarded, or refuse it."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_loopgrid.isolation.children.link import VARIABLE, Orders
from pytest_loopgrid.runtime.refusals import refuse

STARTUP = Path(__file__).with_name("startup")

_PYTHON = r"(?:python|pypy)[\d.]*[tw]?(?:\.exe)?"
_OPTION = re.compile(r"-([a-bd-ln-zA-VYZ]*)(?:([cmWX])(.*))?", re.DOTALL)
_IGNORES_STARTUP = re.compile(
    rf"""(?:\b{_PYTHON}|\$\{{?\w*PY\w*\}}?)["']?(?:\s+(?:-[WX]\s*\S+|-[a-bd-ln-zA-Z]+))*?\s+-[a-bd-ln-zA-Z]*[IES]
    | \bPYTHONPATH=(?!\S*\$\{{?PYTHONPATH\b) | \b(?:unset|-u|--unset)\b.*\bPYTHONPATH | -u\s*PYTHONPATH
    | \b(?:env|exec)\s+(?:-[ic]?\s|--ignore-environment) | (?:^|[;&|]\s*)(?:sudo|su|doas)\s""",
    re.VERBOSE,
)
_LAUNCHERS = re.compile(r"(ba|da|z|k|fi)?sh|env|sudo|su|doas|nohup|timeout|nice|setsid|xargs|stdbuf|time|uvx?|poetry")
_SCRIPT_BYTES = 65_536
# With -I, -E or -S, Python skips the startup file. So it is run by hand, and then what the command asked for.
_BY_HAND = """\
import runpy, sys, os
runpy.run_path({startup!r})
mode, sys.argv[:] = {mode!r}, sys.argv[1:]
if mode == "c":
    source, sys.argv[0] = sys.argv[0], "-c"
    exec(source)
elif mode == "m":
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
elif sys.argv[:1] in ([], ["-"]):
    exec(sys.stdin.read())
else:
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


def environment(given: Mapping[Any, Any] | None, orders: Orders) -> dict[str, str]:
    variables = {os.fsdecode(k): os.fsdecode(v) for k, v in (os.environ if given is None else given).items()}
    path = [
        str(STARTUP),
        *filter(None, [variables.get("PYTHONPATH", "").removeprefix(str(STARTUP)).lstrip(os.pathsep)]),
    ]
    return variables | {"PYTHONPATH": os.pathsep.join(path), VARIABLE: str(orders)}


def guarded(command: Sequence[Any], orders: Orders, program: Any = None, folder: Any = None) -> list[str]:
    words = [*map(os.fsdecode, command)]
    program = os.fsdecode(program or words[0])
    if _is_python(program):
        return _python(words)
    if _LAUNCHERS.fullmatch(os.path.basename(program)) or any(map(_is_python, words)):
        check(" ".join([os.path.basename(program), *words[1:]]), orders, folder)
    else:  # its arguments are only data
        check(program, orders, folder)
    return words


def check(line: str, orders: Orders, folder: Any = None) -> None:
    """Refuse a shell's command line if it, or a script that it names, may start a Python without the startup file."""
    if not orders.functions:
        return
    for text in line, *(_script(word, folder) for word in re.findall(r"""[^\s;&|()"']+""", line)):
        if found := _IGNORES_STARTUP.search(text):
            refuse(
                f"the app ran {line!r}, and was refused: after `{found[0].strip()}` a Python could run a replaced "
                "function unseen. Start Python directly, and give it variables with env=, or replace the function "
                "that runs this command."
            )


def _is_python(program: str) -> bool:
    return program == sys.executable or bool(re.fullmatch(_PYTHON, os.path.basename(program)))


def _script(word: str, folder: Any) -> str:
    """The text of a shell script, or the first line of any other."""
    beside = os.path.join(os.fsdecode(folder or ""), word)
    path = beside if os.path.isfile(beside) else shutil.which(word)
    with suppress(OSError), open(path or os.devnull, errors="replace") as file:
        first = file.readline(256)
        if word.endswith(".sh") or re.match(r"#!.*sh\b", first):
            return first + file.read(_SCRIPT_BYTES)
        return first if first.startswith("#!") else ""
    return ""


def _python(words: list[str]) -> list[str]:
    options, rest, letters, mode = [], words[1:], "", ""
    while rest and rest[0] != "-" and not mode and (option := _OPTION.fullmatch(rest[0])):
        flags, kind, value = option.groups("")
        rest = [*filter(None, [value]), *rest[1:]]
        letters += flags
        options += [f"-{flags}"] if flags else []
        if kind in ("W", "X"):
            options, rest = [*options, f"-{kind}", *rest[:1]], rest[1:]
        else:
            mode = kind
    if not set(letters) & set("IES"):
        return words
    program = _BY_HAND.format(startup=str(STARTUP / "sitecustomize.py"), mode=mode)
    return [words[0], *options, "-c", program, *(rest[1:] if rest[:1] == ["--"] else rest)]
