"""A script can say what no real model could, given the request. A test that rests on such a turn proves nothing."""

from pytest_loopgrid.timeline import ModelRequest, Reply


def obstacle(request: ModelRequest, reply: Reply) -> str | None:
    """What in the request rules out this reply."""
    if reply.failed:
        return None
    if reply.calls and request.tool_choice == "none":
        return "its tool_choice is 'none'" if request.tools else "it offers no tools"
    if len(reply.calls) > 1 and not request.parallel:
        return "it switches parallel calls off"
    if request.tool_choice == "required" and not reply.calls and not reply.text.lstrip().startswith("{"):
        return "its tool_choice requires a call"  # JSON is structured output, which goes as a call
    return None
