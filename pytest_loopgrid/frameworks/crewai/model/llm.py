"""The script as a CrewAI LLM. CrewAI leaves events, hooks and token counts to each provider, so they are done here."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from crewai.events.types.llm_events import LLMCallType
from crewai.hooks.dispatch import HookAborted
from crewai.llms.base_llm import BaseLLM, llm_call_context
from crewai.utilities.string_utils import sanitize_tool_name
from pydantic import BaseModel, PrivateAttr

from pytest_loopgrid.frameworks.crewai.model import chores, feedback
from pytest_loopgrid.runtime.libraries import private
from pytest_loopgrid.runtime.serving import served
from pytest_loopgrid.standins.model import asking, player, react
from pytest_loopgrid.standins.model.answer import Answer, pieces
from pytest_loopgrid.standins.model.player import Player, UnscriptedError
from pytest_loopgrid.standins.model.wire import chat_completions
from pytest_loopgrid.standins.model.wire.errors import provider_error
from pytest_loopgrid.timeline import ModelRequest, Reply

for _name in (
    "_apply_stop_words",
    "_effective_stream",
    "_emit_call_completed_event",
    "_emit_call_failed_event",
    "_emit_call_started_event",
    "_emit_stream_chunk_event",
    "_handle_tool_execution",
    "_invoke_after_llm_call_hooks",
    "_invoke_before_llm_call_hooks",
    "_track_token_usage_internal",
    "_validate_structured_output",
):
    private(BaseLLM, _name)


class OutOfScript(UnscriptedError, HookAborted):
    """CrewAI starts a task again after any other exception from its model."""


class ScriptedLLM(BaseLLM):
    """Passed in by a test, or standing in for a provider whose protocol we do not speak or whose SDK is missing."""

    response_format: Any = None
    _react: bool = PrivateAttr(default=False)
    _script: Callable[[], Player] = PrivateAttr(default_factory=lambda: player.current)

    @classmethod
    def playing(cls, model: Player, react: bool) -> "ScriptedLLM":
        llm = cls(model="scripted")
        llm._react, llm._script = react, lambda: player.current(model)  # a function, so that deep copies share it
        return llm

    def call(self, messages: Any, *args: Any, **kwargs: Any) -> Any:
        return LLMCall(self, messages, *args, **kwargs).play()

    async def acall(self, messages: Any, *args: Any, **kwargs: Any) -> Any:
        # No provider's acall runs the hooks that follow a call.
        return await served(LLMCall(self, messages, *args, **kwargs).play, after_hooks=False)

    def supports_function_calling(self) -> bool:
        return not (self._react or any(model.react for model in player.players[-1:]))

    def supports_multimodal(self) -> bool:
        return True

    def get_context_window_size(self) -> int:
        """A current model's. Under CrewAI's default of 4096 it would swap long tool results for a file's name."""
        return super().get_context_window_size() if getattr(self, "context_window_size", None) else 128_000

    def get_input_tokens_count(self, messages: Any, tools: Any = None, response_model: Any = None) -> int:
        return len(str(messages)) // 4


@dataclass
class LLMCall:
    """One `call` of any CrewAI LLM, with its parameters in their order."""

    llm: BaseLLM
    messages: Any
    tools: Any = None
    callbacks: Any = None
    available_functions: Any = None
    from_task: Any = None
    from_agent: Any = None
    response_model: type[BaseModel] | None = None

    @property
    def model(self) -> Player:
        return self.llm._script() if isinstance(self.llm, ScriptedLLM) else player.current()

    @property
    def role(self) -> str | None:
        return role_of(self.from_agent or getattr(self.from_task, "agent", None))

    def play(self, after_hooks: bool = True) -> Any:
        with llm_call_context():
            try:
                self.llm._emit_call_started_event(
                    self.messages, self.tools, self.callbacks, self.available_functions, **self._origin
                )
                self.messages = _as_dicts(self.messages)
                if not self.llm._invoke_before_llm_call_hooks(self.messages, self.from_agent):
                    raise ValueError("LLM call blocked by before_llm_call hook")
                return self._deliver(self.ask(), after_hooks)
            except Exception as error:
                self.llm._emit_call_failed_event(str(error), **self._origin)
                raise

    def request(self) -> ModelRequest:
        messages = chat_completions.read_messages({"messages": _as_dicts(self.messages)})
        tools, schemas = chat_completions.read_tools(self.tools), chat_completions.read_schemas(self.tools)
        request = react.read_request(ModelRequest(messages, tools, None, schemas, bool(self.llm._effective_stream())))
        return replace(request, agent=self.role or self.model.who_began(request))

    def off_script(self) -> Reply | None:
        """The answer to a request of CrewAI's own that takes no turn. None of those offers tools."""
        if self.tools:
            return None
        messages = chat_completions.read_messages({"messages": _as_dicts(self.messages)})
        return chores.reply_to(messages) or feedback.reply_to(messages, self.model.clean)

    def ask(self) -> Answer:
        request = self.request()
        if reply := self.off_script():
            return Answer.to(request, reply, "chore")
        try:
            answer = self.model.respond(request)
        except UnscriptedError as error:
            raise OutOfScript(str(error)) from error.__cause__
        if answer.is_error:
            raise self.model.injected(provider_error(answer, self.llm.provider))
        answer = self.respelled(request, answer)
        if not self.tools and (answer.calls or (request.tools and not self.response_model)):
            self.response_model = None
            return react.spell(answer)
        return answer

    def respelled(self, request: ModelRequest, answer: Answer) -> Answer:
        """A script names tools as the app declared them, and may give structured output as a call of its class."""
        if self.response_model and [call.name for call in answer.calls] == [self.response_model.__name__]:
            return replace(answer, text=answer.calls[0].arguments, calls=())
        answer = replace(answer, calls=tuple(replace(c, name=_respelled(c.name, request)) for c in answer.calls))
        return react.spell(answer) if answer.calls and not request.tools else answer  # all it can do is write it out

    @property
    def _origin(self) -> dict[str, Any]:
        return {"from_task": self.from_task, "from_agent": self.from_agent}

    def _deliver(self, answer: Answer, after_hooks: bool) -> Any:
        llm, streams = self.llm, self.llm._effective_stream()
        if streams:
            self._stream(answer)
        llm._track_token_usage_internal(chat_completions.usage(answer))
        if answer.calls and not self.available_functions:
            return self._completed(answer, [chat_completions.tool_call(call) for call in answer.calls])
        if answer.calls and (result := self._run_tool(answer)) is not None:
            return result
        if self.response_model:
            value = self.response_model.model_validate_json(answer.text)
            self._completed(answer, value.model_dump_json())
            return value
        if not streams and isinstance(shape := getattr(llm, "response_format", None), type):
            with suppress(ValueError):
                return self._completed(answer, llm._validate_structured_output(answer.text, shape))
        text = self._completed(answer, llm._apply_stop_words(answer.text))
        return llm._invoke_after_llm_call_hooks(self.messages, text, self.from_agent) if after_hooks else text

    def _run_tool(self, answer: Answer) -> Any:
        """Given `available_functions`, a provider runs the first call itself."""
        call, arguments = answer.calls[0], {}
        with suppress(ValueError):
            arguments = json.loads(call.arguments)
        return self.llm._handle_tool_execution(call.name, arguments, self.available_functions, **self._origin)

    def _stream(self, answer: Answer) -> None:
        source = {**self._origin, "response_id": chat_completions.completion_id(answer)}
        for piece in pieces(answer.text):
            self.llm._emit_stream_chunk_event(piece, **source)
        for index, call in enumerate(answer.calls):
            arguments = ""
            for chunk in "", *pieces(call.arguments):
                arguments += chunk
                so_far = {**chat_completions.tool_call(replace(call, arguments=arguments)), "index": index}
                self.llm._emit_stream_chunk_event(chunk, tool_call=so_far, call_type=LLMCallType.TOOL_CALL, **source)

    def _completed(self, answer: Answer, response: Any) -> Any:
        self.llm._emit_call_completed_event(
            response,
            LLMCallType.TOOL_CALL if isinstance(response, list) else LLMCallType.LLM_CALL,
            messages=self.messages,
            usage=chat_completions.usage(answer),
            finish_reason=answer.finish_reason,
            response_id=chat_completions.completion_id(answer),
            **self._origin,
        )
        return response


def role_of(agent: Any) -> str | None:
    """A role from YAML ends in a newline."""
    return agent.role.strip() if agent else asking.asker.get()


def _as_dicts(messages: str | Sequence[Mapping[str, Any]]) -> Any:
    """Without the provider's own formatting, which would upload attached files."""
    if isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    return [
        {key: value for key, value in each.items() if key not in ("cache_breakpoint", "files")} for each in messages
    ]


def _respelled(tool: str, request: ModelRequest) -> str:
    """CrewAI also drops accents and quotes from a tool's name, and shortens a long one."""
    return name if tool not in request.tools and (name := sanitize_tool_name(tool)) in request.tools else tool
