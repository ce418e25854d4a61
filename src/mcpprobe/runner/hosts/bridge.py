"""What a host starts in place of a stdio server. It joins its stdin and stdout to the tap.

It is run as a file, in the host's bare environment, so it imports nothing of mcpprobe. Its argument
is a file with the tap's port and key.
"""

import os
import socket
import sys
import threading
from contextlib import suppress

_CHUNK_BYTES = 2**16


def _send_input(tap: socket.socket) -> None:
    with suppress(OSError):
        while chunk := os.read(0, _CHUNK_BYTES):
            tap.sendall(chunk)
        tap.shutdown(socket.SHUT_WR)


def main() -> None:
    with open(sys.argv[1], "rb") as file:  # noqa: PTH123 - pathlib is slow to import
        port, key = file.read().split()
    with suppress(OSError), socket.create_connection(("127.0.0.1", int(port))) as tap:
        tap.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tap.sendall(key + b"\n")
        threading.Thread(target=_send_input, args=[tap], daemon=True).start()
        while chunk := tap.recv(_CHUNK_BYTES):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
