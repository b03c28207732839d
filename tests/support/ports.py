"""A port for a program that must be told one before it starts."""

import socket


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as bound:
        return bound.getsockname()[1]
