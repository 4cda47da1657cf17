"""An MCP server on a loopback port. It declines the order "declined", and answers late for the order "slow"."""

import asyncio
import sys
from pathlib import Path

import uvicorn

try:
    from mcp.server.fastmcp import FastMCP as Server
except ImportError:
    from mcp.server.mcpserver import MCPServer as Server

server = Server("shop", log_level="CRITICAL")


@server.tool()
async def refund(order: str) -> str:
    """Refund an order."""
    if order == "declined":
        raise ValueError("card declined")
    with Path(sys.argv[1]).open("a") as ledger:
        ledger.write(f"{order}\n")
    if order == "slow":
        await asyncio.sleep(30)
    return "refunded"


uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=int(sys.argv[2]), log_level="info")
