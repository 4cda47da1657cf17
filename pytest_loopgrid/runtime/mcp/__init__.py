"""MCP tools of any framework, on versions 1 and 2 of the `mcp` package."""
