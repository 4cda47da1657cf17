"""One HTTP request to a model: refuse it, answer it from the script, or record the real model's answer."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Protocol

from pytest_loopgrid.runtime.http import NoReply, Response
from pytest_loopgrid.standins.model import asking, react
from pytest_loopgrid.standins.model.answer import Answer, SentCall, read_call
from pytest_loopgrid.standins.model.player import Player, UnscriptedError
from pytest_loopgrid.standins.model.wire import (
    anthropic_messages,
    chat_completions,
    embeddings,
    errors,
    refusals,
    responses,
    shapes,
)
from pytest_loopgrid.standins.model.wire.chat_completions import Json
from pytest_loopgrid.timeline import Message, ModelRequest, Reply

CAUSE = "x-loopgrid-cause"
"""The header that says why we sent an error: `injected`, `unscripted` or `refused`."""
_MALFORMED = AttributeError, LookupError, TypeError, ValueError


class Codec(Protocol):
    """A module that speaks one protocol."""

    def read_messages(self, body: Json) -> tuple[Message, ...]: ...
    def read_reply(self, parts: Iterable[Json]) -> Reply: ...
    def whole(self, answer: Answer, body: Json) -> Json: ...
    def stream(self, answer: Answer, body: Json) -> Iterator[Json]: ...
    def error(self, status: int, message: str, code: str | None) -> Json: ...


_CODECS: dict[str | None, Codec] = {"responses": responses, "messages": anthropic_messages}
_SHAPES = {"chat/completions": shapes.of_chat, "responses": shapes.of_responses, "messages": shapes.of_anthropic}


@dataclass(frozen=True)
class Exchange:
    """`api` is None for a request that takes no turn of a script, such as an embedding."""

    model: Player
    host: str
    path: str
    api: str | None
    body: Json
    cut_calls: set[str]
    """The ids of the calls in answers that a fault cut short. A client may well drop those."""

    @property
    def is_live(self) -> bool:
        """Whether it goes to the real model, to be recorded."""
        return bool(self.model.recorder and (self.api or asking.relaying.get()))

    def reaching(self, headers: Mapping[str, str]) -> AbstractContextManager[None]:
        assert self.model.recorder
        if not asking.tidying.get():
            self.model.recorder.begin(headers.items())
        return self.model.recorder.reaching(self.host)

    def record(self, status: int, content: bytes) -> None:
        """Errors are left out: the SDK tries again after most, and a replay should not depend on that."""
        if status != 200 or asking.relaying.get():
            return
        streamed = re.findall(rb"^data: ?(\{.*)", content, re.MULTILINE)
        try:
            request = self._request(self._messages())
            parts = [json.loads(part) for part in streamed or [content]]
            reply = self._codec.read_reply(parts)
            if self.api == "responses":
                self._remember(parts)
        except _MALFORMED as error:
            self.model.unscripted(f"the reply from {self.host}{self.path} could not be recorded: {error!r}")
            return
        if not asking.tidying.get():
            self.model.heard(request, reply)

    def answer(self) -> Response | NoReply:
        if not self.api:
            return self._answer_without_a_turn()
        try:
            if self._has_makers_rules and (reason := next(_SHAPES[self.api](self.body), None)):
                return self._refuse(reason)
            messages = self._messages()
            request, reason = self._request(messages), next(self._refusals(messages), None)
        except _MALFORMED as error:
            return self._refuse(f"The request is malformed: {error!r}.")
        if reason:
            return self._refuse(reason)
        try:
            answer = self.model.respond(request)
        except UnscriptedError as error:
            return self._error("unscripted", 400, str(error), "unscripted")
        if answer.failure in ("timeout", "outage"):
            return NoReply(timed_out=answer.failure == "timeout")
        if answer.is_error:
            return self._error("injected", *errors.described(answer))
        return self._send(self._as_asked(request, answer))

    @property
    def _codec(self) -> Codec:
        return _CODECS.get(self.api, chat_completions)

    @property
    def _has_makers_rules(self) -> bool:
        return refusals.has_makers_rules(self.host, str(self.body.get("model")))

    def _answer_without_a_turn(self) -> Response:
        if self.path.endswith("/embeddings") and "input" in self.body:
            return Response(200, json.dumps(embeddings.whole(self.body)).encode())
        error = self.model.unscripted(
            f"the app asked a model at {self.host}{self.path}, which a script cannot answer. "
            f'To let such requests through, use @pytest.mark.loopgrid(allow_hosts=["{self.host}"]).'
        )
        return self._error("unscripted", 400, str(error), "unscripted")

    def _messages(self) -> tuple[Message, ...]:
        if self.api == "responses":
            return responses.read_messages(self.body, self._earlier())
        return self._codec.read_messages(self.body)

    def _request(self, messages: tuple[Message, ...]) -> ModelRequest:
        tools = self.body.get("tools")
        names, schemas = chat_completions.read_tools(tools), chat_completions.read_schemas(tools)
        streamed = bool(self.body.get("stream"))
        request = react.read_request(ModelRequest(messages, names, asking.asker.get(), schemas, streamed))
        if asking.continuing.get() and not request.agent:
            request = replace(request, agent=self.model.who_began(request))
        if not request.tools:  # a framework that respells a call has the model write it out as text
            return request if asking.continuing.get() else replace(request, tool_choice="none")
        choice = self.body.get("tool_choice")
        is_single = isinstance(choice, dict) and choice.get("disable_parallel_tool_use")
        parallel = self.body.get("parallel_tool_calls") is not False and not is_single
        return replace(request, tool_choice=chat_completions.read_choice(choice), parallel=parallel)

    def _refusals(self, messages: tuple[Message, ...]) -> Iterator[str]:
        body, is_strict = self.body, self._has_makers_rules
        if self.api != "responses":
            if not body["messages"]:
                yield "Invalid 'messages': expected at least one message."
            if is_strict and self.api == "messages":
                yield from refusals.of_anthropic(body, messages, self.cut_calls)
            elif is_strict:
                yield from refusals.of_chat(body, self.cut_calls)
            return
        previous, continued = body.get("previous_response_id"), responses.continues(body)
        if previous and previous not in self.model.conversations and not responses.was_stored(previous):
            yield f"Previous response with id {previous!r} not found."
        if body.get("input") in (None, []) and not (continued or body.get("prompt")):
            yield "One of 'input', 'previous_response_id', 'prompt' or 'conversation' must be provided."
        is_whole = not continued or continued in self.model.conversations
        yield from refusals.of_responses(body, messages, self.cut_calls, is_whole) if is_strict else ()

    def _refuse(self, reason: str) -> Response:
        self.model.refused(f"the provider refuses the app's request to {self.path} with status 400: {reason}")
        code = "previous_response_not_found" if reason.startswith("Previous response") else None
        return self._error("refused", 400, reason, code)

    def _as_asked(self, request: ModelRequest, answer: Answer) -> Answer:
        """A script gives structured output as text and tools as calls, whichever way the request wants them."""
        answer = asking.respelling.get()(request, answer)
        if not (self.body.get("tools") or self.body.get("response_format")) and react.offered(request.messages):
            return react.spell(answer)
        if request.tool_choice == "required" and not answer.calls and (tool := self._shape_of(request, answer.text)):
            return replace(answer, text="", calls=(SentCall(f"call_{answer.id}", tool, answer.text),))
        return answer

    def _shape_of(self, request: ModelRequest, text: str) -> str | None:
        """The tool whose arguments are this structured output: the one that must be called, or the one that fits."""
        if not text.lstrip().startswith("{"):
            return None
        choice, keys = self.body["tool_choice"], read_call("", text).arguments.keys()
        named = choice.get("function", choice).get("name") if isinstance(choice, dict) else None
        fitting = [name for name, schema in request.schemas.items() if keys <= schema.get("properties", {}).keys()]
        return named or next((each[0] for each in (request.tools, fitting) if len(each) == 1), None)

    def _send(self, answer: Answer) -> Response:
        if answer.failure:
            self.cut_calls.update(call.id for call in answer.calls)
        if self.api == "responses" and self.body.get("store") is not False:
            self._remember([responses.whole(answer, self.body)])
        if not self.body.get("stream"):
            return Response(200, json.dumps(self._codec.whole(answer, self.body)).encode())
        events = "".join(map(_event, self._codec.stream(answer, self.body)))
        end = "data: [DONE]\n\n" if self.api == "chat/completions" and not answer.breaks_off else ""
        return Response(200, (events + end).encode(), {"content-type": "text/event-stream"})

    def _error(self, cause: str, status: int, message: str, code: str | None) -> Response:
        # One scripted error is one failure of the provider, after the SDK's own retries and without their pauses.
        headers = {"content-type": "application/json", "x-should-retry": "false", CAUSE: cause}
        if status == 429:
            headers["retry-after"] = "1"
        return Response(status, json.dumps(self._codec.error(status, message, code)).encode(), headers)

    def _earlier(self) -> tuple[Message, ...]:
        return self.model.conversations.get(responses.continues(self.body), ())

    def _remember(self, parts: list[Json]) -> None:
        so_far = (*self._earlier(), *responses.read_input(self.body), responses.read_output(parts))
        for name in filter(None, (responses.final(parts)["id"], responses.conversation(self.body))):
            self.model.conversations[name] = so_far


def _event(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
