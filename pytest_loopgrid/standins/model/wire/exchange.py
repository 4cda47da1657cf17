"""The OpenAI wire: tell a model request from the app's other HTTP, and answer it. It knows no HTTP library."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self

from pytest_loopgrid.isolation import network
from pytest_loopgrid.runtime.http import Forward, NoReply, Request, Response
from pytest_loopgrid.standins.model import asking, player, react
from pytest_loopgrid.standins.model.player import Player, UnscriptedError
from pytest_loopgrid.standins.model.wire import chat_completions, embeddings, errors, responses
from pytest_loopgrid.standins.model.wire.chat_completions import Json
from pytest_loopgrid.timeline import Message, ModelRequest, Reply

INJECTED = "x-loopgrid-injected"

# A path alone proves little, since the app's own services have /responses and /messages too. The body must agree.
_MODEL_PATH = re.compile(
    r"/(?P<api>chat/completions|responses)/?$"
    r"|/(completions|messages|embeddings|embed|moderations|rerank|chat|api/generate|images/generations|audio/speech"
    r"|responses/(compact|input_tokens)|messages/count_tokens)/?$"
    r"|:(generateContent|streamGenerateContent|embedContent|batchEmbedContents|rawPredict|streamRawPredict)$"
)
_CONTENT_KEYS = {"messages", "input", "prompt", "texts", "documents", "previous_response_id"}


class ModelRoute:
    def __init__(self) -> None:
        self.unanswered: dict[bytes, NoReply] = {}
        """The bodies of the requests that the script last left without a reply."""

    def may_answer(self, method: str, host: str, path: str) -> bool:
        return method == "POST" and bool(_MODEL_PATH.search(path))

    def answer(self, request: Request) -> Response | NoReply | Forward | None:
        if not (exchange := Exchange.read(request.host, request.path, request.body)):
            return None
        if exchange.is_live:
            return Forward(exchange.reaching(request.headers), exchange.record)
        # One turn is one failure as the app sees it, so the SDK's own retries meet the same silence.
        if request.headers.get("x-stainless-retry-count", "0") != "0" and request.body in self.unanswered:
            return self.unanswered[request.body]
        if isinstance(answer := exchange.answer(), NoReply):
            self.unanswered[request.body] = answer
        return answer


@dataclass(frozen=True)
class Exchange:
    """One HTTP request to a model. `api` is None for one that takes no turn of a script, such as an embedding."""

    model: Player
    host: str
    path: str
    api: str | None
    body: Json

    @classmethod
    def read(cls, host: str, path: str, content: bytes | str) -> Self | None:
        try:
            body = json.loads(content)
        except ValueError:
            return None
        if not (isinstance(body, dict) and (match := _MODEL_PATH.search(path))):
            return None
        is_chat = match["api"] == "chat/completions" and "messages" in body
        if not (is_chat or match[0].startswith(":") or ("model" in body and body.keys() & _CONTENT_KEYS)):
            return None
        if not match["api"] and network.is_allowed(host):
            return None
        return cls(player.current(), host, path, match["api"], body)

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
        request = self.request()
        streamed = re.findall(rb"^data: ?(\{.*)", content, re.MULTILINE)
        try:
            parts = [json.loads(part) for part in streamed or [content]]
            reply = self._remember(parts) if self.api == "responses" else chat_completions.read_reply(parts)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            self.model.unscripted(f"the reply from {self.host}{self.path} could not be recorded: {error!r}")
            return
        if not asking.tidying.get():
            self.model.heard(request, reply)

    def answer(self) -> Response | NoReply:
        if self.path.endswith("/embeddings") and "input" in self.body:
            return Response(200, json.dumps(embeddings.whole(self.body)).encode())
        try:
            request = self.request()
            answer = self.model.respond(request)
        except UnscriptedError as error:
            return _error(400, str(error), "unscripted")
        if answer.failure in ("timeout", "outage"):
            return NoReply(timed_out=answer.failure == "timeout")
        if answer.is_error:
            return _error(*errors.described(answer), {INJECTED: "true"})
        if not (self.body.get("tools") or self.body.get("response_format")) and react.offered(request.messages):
            answer = react.spell(answer)
        shape = responses if self.api == "responses" else chat_completions
        if shape is responses:
            self._remember([shape.whole(answer, self.body)])
        if not self.body.get("stream"):
            return Response(200, json.dumps(shape.whole(answer, self.body)).encode())
        events = "".join(map(_event, shape.stream(answer, self.body)))
        end = "" if shape is responses or answer.breaks_off else "data: [DONE]\n\n"
        return Response(200, (events + end).encode(), {"content-type": "text/event-stream"})

    def request(self) -> ModelRequest:
        if not self.api:
            raise self.model.unscripted(
                f"the app asked a model at {self.host}{self.path}, which a script cannot answer. "
                f'To let such requests through, use @pytest.mark.loopgrid(allow_hosts=["{self.host}"]).'
            )
        try:
            if self.api == "responses":
                messages = responses.read_instructions(self.body) + self._conversation()
            else:
                messages = chat_completions.read_messages(self.body)
            tools = chat_completions.read_tools(self.body.get("tools"))
            schemas = chat_completions.read_schemas(self.body.get("tools"))
        except (AttributeError, KeyError, TypeError) as error:
            raise self.model.unscripted(
                f"the app sent a malformed request to {self.host}{self.path}: {error!r}"
            ) from error
        return react.read_request(
            ModelRequest(messages, tools, asking.asker.get(), schemas, bool(self.body.get("stream")))
        )

    def _conversation(self) -> tuple[Message, ...]:
        earlier = self.model.conversations.get(responses.continues(self.body), ())
        return earlier + responses.read_input(self.body)

    def _remember(self, parts: Iterable[Json]) -> Reply:
        said = responses.read_output(parts)
        so_far = (*self._conversation(), said)
        for name in filter(None, (responses.final(parts)["id"], responses.conversation(self.body))):
            self.model.conversations[name] = so_far
        return Reply(said.text, said.calls)


def _error(status: int, message: str, code: str | None, headers: dict[str, str] | None = None) -> Response:
    # One scripted error is one failure of the provider, after the SDK's own retries and without their pauses.
    final = {"content-type": "application/json", "x-should-retry": "false", **(headers or {})}
    if status == 429:
        final["retry-after"] = "1"
    return Response(status, json.dumps(errors.openai_error(status, message, code)).encode(), final)


def _event(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
