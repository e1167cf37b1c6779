"""OANDA's v20 candles and pricing stream."""

import asyncio
import json

import numpy as np
import pandas as pd
from aiohttp import web

from mock_services.server import DAY, HOUR, MINUTE, SECOND, Server, ms, so_far

TOKEN, ACCOUNT = "0123456789abcdef-fedcba9876543210", "101-004-1234567-001"
BARS = {"S5": 5 * SECOND, "M1": MINUTE, "H1": HOUR, "H4": 4 * HOUR, "D": DAY}
SPREAD = 0.02


def written(stamp):
    return f"{np.datetime64(int(stamp), 'ms').astype('datetime64[ns]')}Z"


def is_open(stamps):
    """From Sunday to Friday at 17:00 in New York."""
    local = pd.to_datetime(stamps, unit="ms", utc=True).tz_convert("America/New_York").tz_localize(None)
    return np.asarray((local + pd.Timedelta(hours=7)).day_of_week < 5)


def refusal(status, message):
    return web.json_response({"errorMessage": message}, status=status)


class Oanda(Server):
    instruments = ("EUR_USD", "GBP_USD")
    quiet = 0  # from a candle's end to the next price, which marks it complete

    def routes(self):
        handlers = {
            "/v3/accounts": self.accounts,
            "/v3/instruments/{instrument}/candles": self.candles,
            f"/v3/accounts/{ACCOUNT}/pricing/stream": self.stream,
        }
        return {path: self.authorised(handler) for path, handler in handlers.items()}

    def authorised(self, handler):
        async def checked(request):
            if (given := request.headers.get("Authorization")) != f"Bearer {TOKEN}":
                return refusal(401, f"Insufficient authorization to perform request: {given}")
            return await handler(request)

        return checked

    async def accounts(self, request):
        return web.json_response({"accounts": [{"id": ACCOUNT, "tags": []}]})

    def stamps(self, query, bar, count):
        """From the candle that covers `from`. Without settings, days begin at 17:00 in New York."""
        start = ms(query["from"].removesuffix("Z")) if "from" in query else self.now() - count * bar
        end = min(self.now(), start + 2 * count * bar + 3 * DAY)
        if bar <= HOUR:
            stamps = np.arange(start // bar * bar, end + 1, bar)
        else:
            wall = (
                np.arange(start // DAY * DAY - 2 * DAY, end + DAY, bar)
                + int(query.get("dailyAlignment", 17)) * HOUR
            )
            zoned = pd.to_datetime(wall, unit="ms").tz_localize(
                query.get("alignmentTimezone", "America/New_York")
            )
            stamps = zoned.as_unit("ms").asi8
            stamps = stamps[(stamps + bar > start) & (stamps <= end)]
        return stamps[is_open(stamps) | is_open(stamps + bar // 2)][:count]

    async def candles(self, request):
        symbol, query = request.match_info["instrument"], request.query
        if symbol not in self.instruments:
            return refusal(400, "Invalid value specified for 'instrument'")
        if (count := int(query.get("count", 500))) > 5000:
            return refusal(400, "Maximum value for 'count' exceeded")
        if "from" in query and ms(query["from"].removesuffix("Z")) > self.now():
            return refusal(400, "Invalid value specified for 'from'. Time is in the future")
        bar = BARS[granularity := query.get("granularity", "S5")]
        stamps, now = self.stamps(query, bar, count), self.now()
        sides = {
            name: shift
            for name, shift in (("bid", 0), ("ask", SPREAD))
            if name[0].upper() in query.get("price", "")
        }
        rows = [
            {"complete": stamp + bar + self.quiet <= now, "volume": int(values[4]), "time": written(stamp)}
            | {
                side: {k: f"{x + shift:.5f}" for k, x in zip("ohlc", values, strict=False)}
                for side, shift in sides.items()
            }
            for stamp, values in zip(
                stamps.tolist(), so_far(symbol, stamps, bar, stamps + bar, now).tolist(), strict=True
            )
        ]
        head = {"instrument": symbol, "granularity": granularity}
        if "from" not in query:
            return web.json_response(head | {"candles": rows})
        return await self.answer(request, rows, lambda rows: head | {"candles": rows})

    async def stream(self, request):
        response, transport, sent = web.StreamResponse(), request.transport, None
        await response.prepare(request)
        self.streams.add(transport)
        try:
            while not transport.is_closing():
                beat = {"type": "HEARTBEAT", "time": written(self.now())}
                price = beat | {
                    "type": "PRICE",
                    "instrument": "EUR_USD",
                    "bids": [{"price": "1.0"}],
                    "asks": [],
                }
                await response.write(json.dumps(beat if sent == beat else price).encode() + b"\n")
                sent = beat
                await asyncio.sleep(0.02)
        finally:
            self.streams.discard(transport)
        return response
