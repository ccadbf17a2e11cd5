"""Chooses a connection's HTTP parser."""

from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class FastUnlessUpgrading(HttpToolsProtocol):
    """httptools drops the body of a request that offers HTTP/2, as Java's do. h11 is slower."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._arguments = arguments

    def data_received(self, data: bytes | memoryview) -> None:
        data = bytes(data)
        is_new = self.cycle is None or (self.cycle.response_complete and not self.cycle.more_body)
        if not (is_new and b"\r\nupgrade:" in data.partition(b"\r\n\r\n")[0].lower()):
            super().data_received(data)
            return
        self._unset_keepalive_if_required()
        self.connections.discard(self)
        self.transport.set_protocol(slower := H11Protocol(**self._arguments))
        slower.connection_made(self.transport)
        slower.data_received(data)
