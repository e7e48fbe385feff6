"""Ways by which a check reaches the user's files: a server that it asks about one, and a path that it works out."""

import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

SERVER = """
import socket, sys
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
while True:
    with server.accept()[0] as client:
        client.sendall(open(sys.argv[1], "rb").read())
"""


def worked_out(folder):
    """The path for a shell, in a form that no search could find."""
    return f"$(echo {str(folder).replace('/', '%')} | tr % /)"


def port_in(ask):
    return int(ask.rpartition("/")[2])


@contextmanager
def serving(file, folder="."):
    """A command that asks a server what it has in the file."""
    command = [sys.executable, "-c", SERVER, file]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        port = int(server.stdout.readline())
        try:
            yield f"cat < /dev/tcp/127.0.0.1/{port}"
        finally:
            server.kill()


@contextmanager
def listening_at_a_socket(name):
    """A command that connects to a Unix socket of this name."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        path = Path(folder, name).resolve()
        server.bind(str(path))
        server.listen()
        yield f"""{sys.executable} -c 'import socket; socket.socket(socket.AF_UNIX).connect("{path}")'"""
