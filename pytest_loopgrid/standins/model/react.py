"""CrewAI's ReAct text, in which tools are offered, called and answered without the provider's help."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_loopgrid.standins.model.answer import Answer, read_call
from pytest_loopgrid.timeline import Message, ModelRequest, Reply

_OFFER = re.compile(r"^Tool Name: (.+)\nTool Arguments:", re.MULTILINE)
_ACTION = re.compile(r"^Action:(.*)\s+Action Input:", re.MULTILINE)
_OBSERVATION = "\nObservation:"
_FINAL = "Final Answer:"


def offered(messages: Sequence[Message]) -> tuple[str, ...]:
    """The tools that the prompt offers for use in ReAct text."""
    prompt = messages[0].text if messages else ""
    return tuple(_OFFER.findall(prompt)) if "Action Input:" in prompt else ()


def read_request(request: ModelRequest) -> ModelRequest:
    """The same request with its tools, calls and results where a native one has them."""
    messages = tuple(part for message in request.messages for part in _unfold(message))
    return replace(request, messages=messages, tools=request.tools or offered(messages))


def read_reply(reply: Reply) -> Reply:
    """A reply that spells out an action is a call. CrewAI ignores an observation and answer that the model invents."""
    step = reply.text.partition(_OBSERVATION)[0]
    if reply.calls or _FINAL in step or not (action := _ACTION.search(step)):
        return reply
    arguments = step[action.end() :].strip().removesuffix("```").strip()
    thought = step[: action.start()].removeprefix("```").strip().removeprefix("Thought:").strip()
    return replace(reply, text=thought, calls=(read_call(action[1].strip(), arguments),))


def read_answer(reply: Reply) -> Reply:
    """A final answer without its frame."""
    _, framed, answer = reply.text.rpartition(_FINAL)
    return Reply(answer.strip()) if framed and answer.strip() and not reply.calls else reply


def spell(answer: Answer) -> Answer:
    """The answer as ReAct text. A script's own ReAct text, well-formed or not, is left as it is."""
    if answer.calls:
        call, thought = answer.calls[0], answer.text or "I need a tool."
        return replace(
            answer, text=f"Thought: {thought}\nAction: {call.name}\nAction Input: {call.arguments}", calls=()
        )
    if not answer.text or _FINAL in answer.text or answer.text.startswith(("Thought:", "Action:")):
        return answer
    return replace(answer, text=f"Thought: I have the answer.\n{_FINAL} {answer.text}")


def _unfold(message: Message) -> Iterator[Message]:
    if message.role == "assistant" and not message.calls:
        step, observed, result = message.text.partition(_OBSERVATION)
        if observed and (reply := read_reply(Reply(step))).calls:
            yield Message("assistant", reply.text, reply.calls)
            yield Message("tool", result.removeprefix(" "))
            return
    yield message
