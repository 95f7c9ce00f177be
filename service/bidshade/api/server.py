"""uvicorn, as a bidding process runs it."""

import socket
from functools import partial
from time import monotonic
from types import FrameType

import uvicorn

from bidshade.api.app import App
from bidshade.api.connections import Connections, raise_file_limit
from bidshade.api.lean_protocol import LeanProtocol
from bidshade.telemetry import Meter

_LAME_DUCK_SECONDS = 1
"""Busy connections are told to close during this time, so that none is closed with a request on its way."""
_DRAIN_SECONDS = 10
_TICKS_PER_SECOND = 10


class Server(uvicorn.Server):
    def __init__(self, app: App, meter: Meter) -> None:
        self._limits = Connections(raise_file_limit(), meter)
        config = uvicorn.Config(
            app,
            interface="asgi3",
            loop="uvloop",
            http=partial(LeanProtocol, self._limits),  # type: ignore[arg-type]  # uvicorn only calls it.
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_lame_duck=_LAME_DUCK_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        super().__init__(config)
        app.in_progress = self.server_state.tasks

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_SECOND == 0:
            self._limits.sweep(monotonic())
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Unlike uvicorn's own, a second signal does not cut the drain short.
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Refuse new connections first. Closing later would reset those that the lame duck sends back.
        for accepting in self.servers:
            accepting.close()
        for listener in sockets or []:
            listener.close()
        await super().shutdown()
