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
_ports = set()


def only_ours(ports_by_socket):
    return {socket: port for socket, port in ports_by_socket.items() if port in _ports}


def port_in(ask):
    return int(ask.rpartition("/")[2])


@contextmanager
def serving(file, folder="."):
    """A command that asks a server what it has in the file."""
    command = [sys.executable, "-c", SERVER, file]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        port = int(server.stdout.readline())
        _ports.add(port)
        try:
            yield f"cat < /dev/tcp/127.0.0.1/{port}"
        finally:
            _ports.remove(port)
            server.kill()
