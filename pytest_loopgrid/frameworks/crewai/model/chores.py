"""CrewAI's memory and knowledge ask a model to file and rephrase things, partly from threads. That takes no turn."""

from collections.abc import Sequence

from crewai.utilities.i18n import I18N_DEFAULT as PROMPTS

from pytest_loopgrid.timeline import Message, Reply

_KNOWLEDGE_QUERY = PROMPTS.slice("knowledge_search_query_system_prompt")
_MEMORY_DEFAULTS = {
    PROMPTS.memory("extract_memories_system"): "{}",
    PROMPTS.memory("query_system"): "{}",
    PROMPTS.memory("save_system"): '{"suggested_scope": "/"}',
    PROMPTS.memory("consolidation_system"): "{}",
}


def reply_to(messages: Sequence[Message]) -> Reply | None:
    """The plainest answer to a chore, or None for any other request."""
    prompt = messages[0].text if messages else ""
    if prompt == _KNOWLEDGE_QUERY:
        return Reply(messages[-1].text)
    return Reply(_MEMORY_DEFAULTS[prompt]) if prompt in _MEMORY_DEFAULTS else None
