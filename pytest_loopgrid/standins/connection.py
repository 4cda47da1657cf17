"""How a call to a service over HTTP can fail."""

import httpx

SWEPT = ("refused", "lost_reply", "outage")
MODES = (*SWEPT, "timeout")


def no_reply(mode: str) -> httpx.TransportError:
    """What httpx raises in the modes `timeout` and `lost_reply`."""
    if mode == "timeout":
        return httpx.ReadTimeout("timed out")
    return httpx.RemoteProtocolError("Server disconnected without sending a response.")
