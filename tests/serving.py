"""A server of the user's, which a check can ask about one file."""

import subprocess
import sys
from contextlib import contextmanager

SERVER = """
import socket, sys
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
while True:
    with server.accept()[0] as client:
        client.sendall(open(sys.argv[1], "rb").read())
"""


@contextmanager
def serving(file, folder=".", program=sys.executable):
    """A command that asks a server what it has in the file."""
    with subprocess.Popen([program, "-c", SERVER, file], cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"cat < /dev/tcp/127.0.0.1/{server.stdout.readline().strip()}"
        finally:
            server.kill()
