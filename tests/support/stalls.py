"""Loopback servers that stop answering."""

import socket
import threading
from contextlib import contextmanager, suppress

import sqlalchemy as sa


@contextmanager
def listening(serve):
    """`serve` takes a connection, and an event that is set when the test is over."""
    over = threading.Event()

    def take(connection):
        with connection, suppress(OSError):
            serve(connection, over)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=take, args=[server.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield server.getsockname()[1]
        finally:
            over.set()


def drip(connection, over):
    connection.recv(65536)
    connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 100000\r\n\r\n")
    while not over.wait(0.1):
        connection.sendall(b" ")


def say_nothing(connection, over):
    over.wait()


@contextmanager
def silent_after_a_query(url):
    """Stands before a database, and swallows the first scan."""
    address = sa.make_url(url)

    def relay(client, over):
        with socket.create_connection((address.host, address.port)) as database:

            def answer():
                with suppress(OSError):
                    while data := database.recv(65536):
                        client.sendall(data)

            threading.Thread(target=answer, daemon=True).start()
            while (data := client.recv(65536)) and b"COUNT(" not in data:
                database.sendall(data)
            over.wait()

    with listening(relay) as port:
        yield address.set(port=port, query={"sslmode": "disable"}).render_as_string(hide_password=False)
