"""How long requests wait in the kernel before this process reads them. Under load that is most of their time."""

import socket
import struct
from contextlib import suppress
from typing import Any

_LAST_DATA_RECEIVED = struct.Struct("52xI")  # tcpi_last_data_recv in Linux's tcp_info, in milliseconds.
_SAMPLE_SECONDS = 0.001


class KernelQueue:
    def __init__(self) -> None:
        self._seconds = 0.0
        self._next_sample = 0.0

    def seconds(self, now: float, connection: Any) -> float:
        """Requests are read in the order of their arrival, so one system call serves for the next few. Linux only."""
        if now >= self._next_sample and hasattr(socket, "TCP_INFO"):
            with suppress(OSError):  # The sender has gone.
                info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_RECEIVED.size)
                (milliseconds,) = _LAST_DATA_RECEIVED.unpack(info)
                self._seconds = milliseconds / 1000
                self._next_sample = now + _SAMPLE_SECONDS
        return self._seconds
