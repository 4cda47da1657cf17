"""Tell a model request from the app's other HTTP. It knows no HTTP library."""

import json
import re

from pytest_loopgrid.isolation import network
from pytest_loopgrid.runtime.http import Forward, NoReply, Request, Response
from pytest_loopgrid.standins.model import player
from pytest_loopgrid.standins.model.wire.exchange import Exchange

# A path alone proves little, since the app's own services have /responses and /messages too. The body must agree.
_MODEL_PATH = re.compile(
    r"/(?P<api>chat/completions|responses|messages)/?$"
    r"|/(completions|embeddings|embed|moderations|rerank|chat|api/generate|images/generations|audio/speech"
    r"|responses/(compact|input_tokens)|messages/count_tokens)/?$"
    r"|:(generateContent|streamGenerateContent|embedContent|batchEmbedContents|rawPredict|streamRawPredict)$"
)
_CONTENT_KEYS = {"messages", "input", "prompt", "texts", "documents", "previous_response_id"}
_RETRIES = "x-stainless-retry-count"
"""A header that both makers' SDKs send."""


class ModelRoute:
    def __init__(self) -> None:
        self.unanswered: dict[bytes, NoReply] = {}
        """The bodies of the requests that a script left without a reply."""
        self._cut_calls: set[str] = set()

    def may_answer(self, method: str, host: str, path: str) -> bool:
        return method == "POST" and bool(_MODEL_PATH.search(path))

    def answer(self, request: Request) -> Response | NoReply | Forward | None:
        if not (exchange := self._read(request)):
            return None
        if exchange.is_live:
            return Forward(exchange.reaching(request.headers), exchange.record)
        # One turn is one failure as the app sees it, so the SDK's own retries meet the same silence.
        if request.headers.get(_RETRIES, "0") != "0" and request.body in self.unanswered:
            return self.unanswered[request.body]
        if isinstance(answer := exchange.answer(), NoReply):
            self.unanswered[request.body] = answer
        return answer

    def _read(self, request: Request) -> Exchange | None:
        try:
            body = json.loads(request.body)
        except ValueError:
            return None
        if not (isinstance(body, dict) and (match := _MODEL_PATH.search(request.path))):
            return None
        api = match["api"]
        is_chat = api == "chat/completions" and body.keys() & {"messages", "model"}
        asks_a_model = "model" in body and (body.keys() & _CONTENT_KEYS or _RETRIES in request.headers)
        if not (is_chat or asks_a_model or match[0].startswith(":")) or (not api and network.is_allowed(request.host)):
            return None
        return Exchange(player.current(), request.host, request.path, api, body, self._cut_calls)
