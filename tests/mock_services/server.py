"""What the stand-ins share: a server, a clock, made-up prices, and faults on demand."""

import asyncio
import socket
import threading
import time
import zlib
from collections import deque
from email.utils import formatdate

import numpy as np
from aiohttp import web

from mock_services import guard

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000


def ms(text):
    return int(np.datetime64(text, "ms").astype(np.int64))


def candles(symbol, stamps, bar):
    """Open, high, low, close and volume, which depend only on the symbol and the time."""

    def price(times):
        turn = times / bar + zlib.crc32(symbol.encode()) % 1000
        return np.round(100 + 3 * np.sin(turn / 3.1) + np.sin(turn * 1.7), 2)

    stamps = np.asarray(stamps, np.int64)
    open_, close = price(stamps), price(stamps + bar)
    high, low = np.round(np.maximum(open_, close) + 0.25, 2), np.round(np.minimum(open_, close) - 0.25, 2)
    return np.column_stack([open_, high, low, close, 10.0 + stamps // bar % 7])


def so_far(symbol, stamps, bar, closes, now):
    """The same, but that a forming candle has only its open yet."""
    values = candles(symbol, stamps, bar)
    is_forming = np.asarray(closes) > now
    values[is_forming, 1:4] = values[is_forming, :1]
    return values


class Server:
    """Times are in milliseconds. `time` is the service's clock, which stands still; None is the real one.

    Each request for rows takes the next of `faults`: None, an HTTP status, "drop", "cut", "empty", "short",
    "repeat" or "shuffle".
    """

    def __init__(self, now):
        self.time, self.faults, self.requests = now, deque(), []
        self.is_down, self.retry_after = False, None
        self.streams = set()  # the transports of open streams
        self._socket = socket.create_server((guard.HOST, 0))
        self.port = self._socket.getsockname()[1]
        self.url = f"http://{guard.HOST}:{self.port}"

    def now(self):
        return int(time.time() * 1000) if self.time is None else self.time

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())
        guard.ports.add(self.port)
        return self

    def __exit__(self, *_):
        self.disconnect()
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self):
        @web.middleware
        async def dated(request, handler):
            if self.is_down:
                request.transport.abort()
                return web.Response()
            response = await handler(request)
            if not response.prepared:
                response.headers["Date"] = formatdate(self.now() / 1000, usegmt=True)
            return response

        app = web.Application(middlewares=[dated])
        app.add_routes([web.get(path, handler) for path, handler in self.routes().items()])
        self._runner = web.AppRunner(app, shutdown_timeout=0.05, handler_cancellation=True, access_log=None)
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket).start()

    def disconnect(self):
        async def abort():
            for transport in list(self.streams):
                transport.abort()

        self._run(abort())

    async def answer(self, request, rows, body):
        """`body` makes the JSON of a list of rows."""
        self.requests.append(dict(request.query))
        fault = self.faults.popleft() if self.faults else None
        if isinstance(fault, int):
            headers = {"Retry-After": str(self.retry_after)} if self.retry_after else {}
            return web.Response(status=fault, text=f"<html>Error {fault}</html>", headers=headers)
        if fault in ("drop", "cut"):
            if fault == "cut":
                request.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n[[17040672")
            request.transport.close()
            return web.Response()
        changed = {
            "empty": list,
            "short": lambda: rows[:3],
            "repeat": lambda: rows[:3] + rows[1:],
            "shuffle": lambda: [rows[k] for k in np.random.default_rng(1).permutation(len(rows))],
            None: lambda: rows,
        }[fault]()
        return web.json_response(body(changed))
