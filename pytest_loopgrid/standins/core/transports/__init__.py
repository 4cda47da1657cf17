"""The three ways in: the SDK in-process, an httpx transport, and a socket."""
