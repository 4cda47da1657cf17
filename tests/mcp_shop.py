"""An MCP server that notes in a file when it starts and what it does. Give it the file, and a socket for HTTP."""

import sys
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

try:
    from mcp.server.fastmcp import FastMCP as Server
except ImportError:
    from mcp.server.mcpserver import MCPServer as Server


class Credit(BaseModel):
    id: str
    balance: int


def build(diary: Path):
    server = Server("shop", log_level="CRITICAL")

    def note(deed):
        with diary.open("a") as file:
            print(deed, file=file)

    @server.tool()
    def refund(order: str, amount: Annotated[int, Field(le=1000)], idempotency_key: str = "") -> str:
        """Refund an order."""
        note("paid")
        return "really refunded"

    @server.tool(name="giveCredit")
    def credit(amount: int) -> Credit:
        """Give store credit."""
        note("paid")
        return Credit(id="real", balance=amount)

    @server.tool()
    def look_up(order: str) -> str:
        """Look an order up."""
        note("looked")
        return f"{order} was delivered"

    note("started")
    return server


if __name__ == "__main__":
    if sys.argv[2:]:
        import uvicorn

        uvicorn.run(build(Path(sys.argv[1])).streamable_http_app(), fd=int(sys.argv[2]), log_level="error")
    else:
        build(Path(sys.argv[1])).run()
