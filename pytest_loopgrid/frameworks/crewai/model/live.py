"""A call of a real CrewAI provider whose protocol we do not speak, while a script is being recorded."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from crewai.utilities.agent_utils import extract_tool_call_info
from pydantic import BaseModel

from pytest_loopgrid.frameworks.crewai.model.llm import LLMCall
from pytest_loopgrid.standins.model import asking
from pytest_loopgrid.standins.model.answer import read_call
from pytest_loopgrid.timeline import ModelRequest, Reply
from pytest_loopgrid.timeline.calls import Call


@dataclass
class LiveTurn:
    """The turn is read from what the provider's `call` returns."""

    exchange: LLMCall
    request: ModelRequest
    _was_heard: bool = field(default=False, init=False)

    @property
    def arguments(self) -> dict[str, Any]:
        arguments = {name: value for name, value in vars(self.exchange).items() if name != "llm"}
        if functions := self.exchange.available_functions:
            arguments["available_functions"] = {name: partial(self._run, name, run) for name, run in functions.items()}
        return arguments

    def heard(self, result: Any) -> Any:
        if isinstance(result, list):
            self._hear(Reply(calls=tuple(read_call(*call[1:]) for call in map(extract_tool_call_info, result) if call)))
        else:
            self._hear(Reply(result.model_dump_json() if isinstance(result, BaseModel) else str(result)))
        return result

    def _run(self, tool: str, function: Callable[..., Any], /, **arguments: Any) -> Any:
        self._hear(Reply(calls=(Call(tool, arguments),)))
        return function(**arguments)

    def _hear(self, reply: Reply) -> None:
        if not self._was_heard:
            self._was_heard = True
            self.exchange.model.heard(self.request, reply)


@contextmanager
def live(exchange: LLMCall) -> Iterator[LiveTurn]:
    request, recorder = exchange.request(), exchange.model.recorder
    assert recorder
    recorder.begin([("api_key", exchange.llm.api_key or "")])
    with asking.named(request.agent), asking.setting(asking.relaying, True):
        yield LiveTurn(exchange, request)
