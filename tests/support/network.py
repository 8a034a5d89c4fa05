"""A relay on loopback that can go away in the middle of a transfer, as a registry or an engine does."""

import contextlib
import socket
import threading


class Relay:
    """Forwards to a port on loopback, or to a Unix socket, until `cut_when(data)` says that a request is the last."""

    def __init__(self, target, listen=("127.0.0.1", 0)):
        self.target, self.cut_when, self.is_down, self.cuts = target, lambda data: False, False, 0
        self.server = socket.socket(socket.AF_UNIX if isinstance(listen, str) else socket.AF_INET)
        self.server.bind(listen)
        self.server.listen()
        self.connections = []
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.is_down, self.cuts = True, self.cuts + 1
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        with contextlib.suppress(OSError):
            self.server.shutdown(socket.SHUT_RDWR)
        for connection in (self.server, *self.connections):
            connection.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.server.accept()
                if self.is_down:
                    client.close()
                    continue
                upstream = socket.socket(socket.AF_UNIX if isinstance(self.target, str) else socket.AF_INET)
                upstream.connect(self.target)
                self.connections += [client, upstream]
                for pair in ((client, upstream), (upstream, client)):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if self.cut_when(data):
                    self.cut()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
