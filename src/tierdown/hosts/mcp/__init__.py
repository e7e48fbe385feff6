"""tierdown as an MCP server."""
