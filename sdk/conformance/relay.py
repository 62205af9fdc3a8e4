"""The network between one worker and one node, which a test can break."""

from __future__ import annotations

import contextlib
import socket
import threading
import time


class Relay:
    def __init__(self, port: int) -> None:
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open: list[socket.socket] = []
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        #: Bytes vanish both ways, and no connection is closed.
        self.silent = False
        #: The next answer that holds these bytes is lost, with its connection.
        self.lose: bytes | None = None
        #: It falls silent at the next answer that holds these bytes.
        self.silence_at: bytes | None = None
        self.last_answer = 0.0
        threading.Thread(target=self._accept, daemon=True).start()

    def heal(self) -> None:
        self.lose = self.silence_at = None
        if self.silent:
            # They have lost bytes in the middle, which TCP never does.
            broken, self._open = self._open, []
            self.silent = False
            for end in broken:
                _shut(end)

    def close(self) -> None:
        for end in [self._listener, *self._open]:
            _shut(end)

    def _accept(self) -> None:
        while True:
            try:
                worker, _ = self._listener.accept()
            except OSError:
                return
            try:
                node = socket.create_connection(("127.0.0.1", self._port))
            except OSError:
                worker.close()
                continue
            self._open += [worker, node]
            for arguments in ((worker, node, False), (node, worker, True)):
                threading.Thread(target=self._pass, args=arguments, daemon=True).start()

    def _pass(self, source: socket.socket, sink: socket.socket, answers: bool) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                if answers and self.lose and self.lose in data:
                    self.lose = None
                    break
                if answers and self.silence_at and self.silence_at in data:
                    self.silent = True
                if not self.silent:
                    sink.sendall(data)
                    if answers:
                        self.last_answer = time.monotonic()
        if not self.silent:
            _shut(source)
            _shut(sink)


def _shut(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
