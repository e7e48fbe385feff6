"""An MCP server for the tests. It speaks on its standard streams, or over HTTP at the port that it is given."""

import io
import os
import sys
import time

from mcp.server.mcpserver import Context, Image, MCPServer
from PIL import Image as Picture

server = MCPServer("notes")


@server.tool()
def look(variable: str) -> str:
    """The server's process, folder and one of its variables."""
    return f"{os.getpid()} {os.getcwd()} {os.environ.get(variable)}"


@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name]


@server.tool()
def draw() -> Image:
    Picture.new("RGB", (2, 2)).save(file := io.BytesIO(), "png")
    return Image(data=file.getvalue(), format="png")


@server.tool()
def hang() -> str:
    with open("pid", "w") as file:
        file.write(str(os.getpid()))
    time.sleep(600)
    return ""


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
