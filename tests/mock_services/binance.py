"""Binance's spot and linear markets: candles, funding and the stream of candles."""

import asyncio

import numpy as np
from aiohttp import web

from mock_services.server import DAY, HOUR, MINUTE, SECOND, Server, so_far

BARS = {"1s": SECOND, "1m": MINUTE, "1h": HOUR, "1d": DAY}
INVALID_SYMBOL = {"code": -1121, "msg": "Invalid symbol."}


def funding_rate(stamp):
    return round((stamp // HOUR % 5 - 1) * 1e-4, 8)


class Binance(Server):
    """With `newest_first` it fills a page of funding from its end, as OKX and Bybit do."""

    def __init__(self, now, coins=("BTC", "ETH"), listed=0):
        super().__init__(now)
        self.listed = {f"{coin}USDT": listed for coin in coins}
        self.holes = {}  # by symbol, a first and a last stamp between which there are no candles
        self.subscribed, self.quote = 0, "USDT"
        self.newest_first = False
        self.funding_every, self.funding_delay = 8 * HOUR, 0

    def routes(self):
        return {
            **{f"/{api}/exchangeInfo": self.markets for api in ("api/v3", "fapi/v1", "dapi/v1")},
            **{f"/{api}/klines": self.klines for api in ("api/v3", "fapi/v1")},
            "/api/v3/time": self.clock,
            "/fapi/v1/fundingRate": self.funding,
            "/sapi/{rest:.*}": self.private,
            "/ws/{number}": self.stream,
            "/market/ws/{number}": self.stream,
        }

    async def clock(self, request):
        return web.json_response({"serverTime": self.now()})

    async def private(self, request):
        detail = f"API-key format invalid: {request.headers['X-MBX-APIKEY']}"
        return web.json_response({"code": -2014, "msg": detail}, status=401)

    async def markets(self, request):
        contract = {"contractType": "PERPETUAL", "marginAsset": "USDT"} if "fapi" in request.path else {}
        symbols = [
            {
                "symbol": name,
                "status": "TRADING",
                "baseAsset": name[:-4],
                "quoteAsset": self.quote,
                **contract,
            }
            for name in self.listed
        ]
        return web.json_response({"symbols": [] if "dapi" in request.path else symbols})

    def stamps(self, symbol, bar, start, limit):
        first, last = -(-start // bar) * bar, self.now() // bar * bar
        first = max(first, self.listed[symbol])
        hole = self.holes.get(symbol, (0, 0))
        stamps = np.arange(first, min(last, max(first, hole[1]) + (limit + 1) * bar) + 1, bar)
        return stamps[(stamps < hole[0]) | (stamps > hole[1])][:limit]

    def rows(self, symbol, bar, stamps):
        values = so_far(symbol, stamps, bar, stamps + bar, self.now()).tolist()
        return [
            [stamp, *map("{:.8f}".format, each), stamp + bar - 1, "0", 1, "0", "0", "0"]
            for stamp, each in zip(stamps.tolist(), values, strict=True)
        ]

    async def klines(self, request):
        symbol, bar = request.query["symbol"], BARS[request.query["interval"]]
        if symbol not in self.listed:
            return web.json_response(INVALID_SYMBOL, status=400)
        limit = min(int(request.query.get("limit", 500)), 1000)
        stamps = self.stamps(symbol, bar, int(request.query["startTime"]), limit)
        return await self.answer(request, self.rows(symbol, bar, stamps), list)

    async def funding(self, request):
        symbol, every, limit = request.query["symbol"], self.funding_every, int(request.query["limit"])
        start = max(int(request.query["startTime"]), self.listed[symbol])
        end = min(int(request.query["endTime"]), self.now() - self.funding_delay)
        stamps = [
            hour + 3 for hour in range(start // every * every, end + 1, every) if start <= hour + 3 <= end
        ]
        rows = [
            {"symbol": symbol, "fundingTime": stamp, "fundingRate": f"{funding_rate(stamp):.8f}"}
            for stamp in (stamps[-limit:] if self.newest_first else stamps[:limit])
        ]
        return await self.answer(request, rows, list)

    async def stream(self, request):
        socket, transport, forming = web.WebSocketResponse(compress=False), request.transport, {}
        await socket.prepare(request)
        self.streams.add(transport)
        sender = asyncio.create_task(self.send_candles(socket, forming))
        try:
            async for message in socket:
                asked = message.json()
                await socket.send_json({"result": None, "id": asked["id"]})
                for symbol, interval in (name.split("@kline_") for name in asked["params"]):
                    bar = BARS[interval]
                    forming[symbol.upper(), interval] = self.now() // bar * bar
                    self.subscribed += 1
        finally:
            sender.cancel()
            self.streams.discard(transport)
        return socket

    async def send_candles(self, socket, forming):
        """Each candle that closes, and then the first update of the next."""
        while not socket.closed:
            now = self.now()
            for (symbol, interval), stamp in list(forming.items()):
                if stamp + (bar := BARS[interval]) > now:
                    continue
                forming[symbol, interval] = now // bar * bar
                stamps = self.stamps(symbol, bar, stamp, (now - stamp) // bar + 1)
                for row in self.rows(symbol, bar, stamps[stamps <= now]):
                    candle = dict(zip("tohlcvT", row, strict=False)) | {"s": symbol, "i": interval}
                    candle["x"] = row[0] + bar <= now
                    await socket.send_json({"e": "kline", "E": now, "s": symbol, "k": candle})
            await asyncio.sleep(0.01)
