"""A shared-memory client that does what it is told, right or wrong.

The protocol is in transport/control_socket.h.
"""

import mmap
import os
import socket
import struct

from harness import Response

OFFER, REFUSAL, CALL, STREAM_BATCH, ANSWER, WRITTEN, TAKEN = range(1, 8)
CONTROL_MESSAGE = struct.Struct("<4Q")
IN_USE, FLAG_BYTES = 64, 128


class ShmConnection:
    """`file` is None if the server refused it a region."""

    def __init__(self, server):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(30)
        self.socket.connect(f"{server.socket}.shm")
        _, files, _, _ = socket.recv_fds(self.socket, CONTROL_MESSAGE.size, 1)
        self.file = files[0] if files else None
        if files:
            self.region = mmap.mmap(self.file, 0)
            self.ring = memoryview(self.region)[FLAG_BYTES:]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()
        if self.file is not None:
            os.close(self.file)

    def send_control(self, kind, position=0, size=0, microseconds=0):
        self.socket.sendall(CONTROL_MESSAGE.pack(kind, position, size, microseconds))

    def control(self):
        """(kind, position, size), or None once the server has ended the connection."""
        data = b""
        try:
            while len(data) < CONTROL_MESSAGE.size and (
                more := self.socket.recv(CONTROL_MESSAGE.size - len(data))
            ):
                data += more
        except ConnectionError:
            return None
        return CONTROL_MESSAGE.unpack(data)[:3] if data else None

    def send(self, body, microseconds=0):
        """A ring's worth at a time. Gives the control message that cut it short, if one did."""
        room, self.region[IN_USE] = len(self.ring), 1
        for start in range(0, max(len(body), 1), room):
            while start and (control := self.control()) != (TAKEN, start, 0):
                if control is None or control[0] != TAKEN:
                    return control
                if control[1] + room >= len(body):
                    break
            part = body[start : start + room]
            self.ring[: len(part)] = part
            self.send_control(
                WRITTEN if start else CALL, start + len(part), len(body), microseconds
            )
        return None

    def receive(self, first=None):
        """The response's bytes."""
        kind, written, size = first or self.control()
        assert kind == ANSWER
        room, data, told = len(self.ring), bytearray(), 0
        while True:
            while len(data) < written:
                at = len(data) % room
                data += self.ring[at : min(room, at + written - len(data))]
            if len(data) == size:
                self.region[IN_USE] = 0
                return bytes(data)
            if told + room < size:
                self.send_control(TAKEN, told := len(data))
            _, written, _ = self.control()

    def call(self, body, microseconds=0):
        return Response.FromString(self.receive(self.send(body, microseconds)))

    def resident_bytes(self):
        return os.fstat(self.file).st_blocks * 512
