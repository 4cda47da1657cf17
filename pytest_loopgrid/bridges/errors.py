"""What a bridge tells the app. No message holds a URL, a key or the value of an argument."""


class BridgeError(RuntimeError):
    """A decision did not go as recorded. The subclass says whether its action ran."""

    def __init__(self, message: str, decision_id: str | None = None) -> None:
        # Not super(): a framework's exception may be mixed in behind this class, with a signature of its own.
        Exception.__init__(self, message)
        self.decision_id = decision_id


class ActionDenied(BridgeError):
    """The gate refused, and the call did not run. `reason` is a short code, such as "wrong_arguments"."""

    def __init__(self, message: str, decision_id: str | None = None, reason: str = "denied") -> None:
        super().__init__(message, decision_id)
        self.reason = reason


class NotRecorded(BridgeError):
    """Evidence could not be written, and the action has not run. Trying again is safe."""


class RanButNotRecorded(BridgeError):
    """The action ran, and Core lacks some of the evidence. Do not run it again."""


def denied(reason: str, why: str, decision_id: str | None = None) -> ActionDenied:
    return ActionDenied(f"Denied: {why}.", decision_id, reason)


def outside_any_decision(tool: str) -> ActionDenied:
    advice = "a plain thread does not inherit the decision_context, and a stream must be read within it"
    return denied("no_decision", f"{tool} was called outside any decision ({advice})")


def not_recorded(cause: str, decision_id: str | None = None, *, ran: bool = False) -> BridgeError:
    if ran:
        return RanButNotRecorded(f"Ran, but not recorded: {cause}. Do not run the action again.", decision_id)
    return NotRecorded(f"Not recorded, nothing ran: {cause}.", decision_id)
