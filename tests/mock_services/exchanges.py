"""Two more exchanges, with Binance's made-up candles, for their own ways of paging."""

import numpy as np
from aiohttp import web

from mock_services.binance import Binance
from mock_services.server import HOUR, MINUTE


class Okx(Binance):
    """A page is the hourly candles strictly between two times, newest first. It may be empty, with more to come."""

    def routes(self):
        candles = {f"/api/v5/market/{name}": self.candles for name in ("candles", "history-candles")}
        return {"/api/v5/public/time": self.clock, "/api/v5/public/instruments": self.markets, **candles}

    async def clock(self, request):
        return web.json_response({"code": "0", "data": [{"ts": str(self.now())}]})

    async def markets(self, request):
        market = {
            "instType": "SPOT",
            "instId": "BTC-USDT",
            "baseCcy": "BTC",
            "quoteCcy": "USDT",
            "state": "live",
        }
        return web.json_response(
            {"code": "0", "data": [market] if request.query["instType"] == "SPOT" else []}
        )

    async def candles(self, request):
        stamps = self.stamps("BTCUSDT", HOUR, int(request.query["before"]) + 1, 1000)
        stamps = stamps[stamps < int(request.query["after"])][::-1][: min(int(request.query["limit"]), 300)]
        rows = [[str(row[0]), *row[1:6]] for row in self.rows("BTCUSDT", HOUR, stamps)]
        return await self.answer(request, rows, lambda rows: {"code": "0", "msg": "", "data": rows})


class Kraken(Binance):
    """It keeps its last 720 candles, and gives those however early the request begins."""

    def routes(self):
        handlers = {
            "Time": self.clock,
            "Assets": self.assets,
            "AssetPairs": self.markets,
            "OHLC": self.candles,
        }
        return {f"/0/public/{name}": handler for name, handler in handlers.items()}

    async def clock(self, request):
        return web.json_response({"error": [], "result": {"unixtime": self.now() // 1000}})

    async def assets(self, request):
        return web.json_response({"error": [], "result": {}})

    async def markets(self, request):
        pair = {"quote": "USDT", "pair_decimals": 2, "lot_decimals": 8, "status": "online"}
        pairs = {name: pair | {"altname": name, "base": name[:-4]} for name in self.listed}
        return web.json_response({"error": [], "result": pairs})

    async def candles(self, request):
        symbol, bar = request.query["pair"], int(request.query["interval"]) * MINUTE
        stamps = self.now() // bar * bar - bar * np.arange(720)[::-1]
        stamps = stamps[stamps > int(request.query["since"]) * 1000]
        rows = [[row[0] // 1000, *row[1:5], row[4], row[5], 1] for row in self.rows(symbol, bar, stamps)]
        return await self.answer(request, rows, lambda rows: {"error": [], "result": {symbol: rows}})
