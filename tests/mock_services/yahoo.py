"""Yahoo's chart endpoint, which divides the whole past by each split."""

import numpy as np
import pandas as pd
from aiohttp import web

from mock_services.server import DAY, HOUR, Server, candles, ms

NEW_YORK = "America/New_York"
NOT_FOUND = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
HOLIDAYS = ["2024-01-01", "2024-01-15", "2024-02-19", "2024-03-29", "2024-05-27", "2024-06-19", "2024-07-04"]


class Yahoo(Server):
    """`splits` and `dividends` are by symbol and then ex-date. Dividends are as they were paid."""

    def __init__(self, now):
        super().__init__(now)
        self.listings = {"AAA": ("NMS", "USD"), "BBB": ("NYQ", "USD")}
        self.splits, self.dividends = {}, {}
        self.lists_splits, self.crumb = True, "a1B2c3"
        self.paid_in, self.day_ends = "", 6.5 * HOUR  # the dividends' currency, and the time from the open

    def routes(self):
        return {
            "/": self.cookie,
            "/consent": self.cookie,
            "/v1/test/getcrumb": self.get_crumb,
            "/v8/finance/chart/{symbol}": self.chart,
        }

    async def cookie(self, request):
        return web.Response(status=404, text="<html></html>", headers={"Set-Cookie": "A3=d=1; Path=/"})

    async def get_crumb(self, request):
        return web.Response(text="a1B2c3")

    def sessions(self):
        """Their dates, and the instants at which they open."""
        days = np.arange("2024-01-01", "2024-09-01", dtype="datetime64[D]")
        days = days[np.is_busday(days, holidays=HOLIDAYS)]
        opens = (pd.DatetimeIndex(days) + pd.Timedelta(hours=9.5)).tz_localize(NEW_YORK).as_unit("ms").asi8
        is_past = opens <= self.now()
        return days.astype("datetime64[ms]").astype(np.int64)[is_past], opens[is_past]

    def as_traded(self, symbol, days):
        values = candles(symbol, days, DAY) * [1, 1, 1, 1, 1000]
        for date, ratio in self.splits.get(symbol, {}).items():
            values[days >= ms(date)] /= [ratio] * 4 + [1 / ratio]
        return values

    async def chart(self, request):
        symbol, query = request.match_info["symbol"], request.query
        if query.get("crumb") != self.crumb:
            return web.json_response({"finance": {"error": {"description": "Invalid Crumb"}}}, status=401)
        if symbol not in self.listings:
            return web.json_response({"chart": {"result": None, "error": NOT_FOUND}}, status=404)
        days, opens = self.sessions()
        values, later = self.as_traded(symbol, days), np.ones(len(days))
        values[opens + self.day_ends > self.now(), 1:4] = values[-1, 0]
        splits = {
            ms(date): ratio for date, ratio in self.splits.get(symbol, {}).items() if ms(date) <= days[-1]
        }
        for day, ratio in splits.items():
            later[days < day] *= ratio
        values = (values / np.column_stack([later] * 4 + [1 / later])).astype(np.float32).tolist()
        paid = {ms(date): amount for date, amount in self.dividends.get(symbol, {}).items()}
        rows = [
            (
                int(open_) // 1000,
                each,
                splits.get(day) if self.lists_splits else None,
                paid.get(day, 0) / factor,
            )
            for day, open_, each, factor in zip(days.tolist(), opens, values, later.tolist(), strict=True)
        ]
        if "period1" not in query:
            return web.json_response(self.body(symbol, rows[-5:]))
        rows = [row for row in rows if int(query["period1"]) <= row[0] < int(query["period2"])]
        return await self.answer(request, rows, lambda rows: self.body(symbol, rows))

    def body(self, symbol, rows):
        exchange, currency = self.listings[symbol]
        meta = {"symbol": symbol, "currency": currency, "exchangeName": exchange, "instrumentType": "EQUITY"}
        meta |= {"exchangeTimezoneName": NEW_YORK, "priceHint": 2, "validRanges": ["1d", "5d", "1mo", "max"]}
        meta["regularMarketTime"] = start = int(self.sessions()[1][-1]) // 1000
        session = {
            "start": start,
            "end": start + int(self.day_ends) // 1000,
            "timezone": "EDT",
            "gmtoffset": 0,
        }
        meta["currentTradingPeriod"] = dict.fromkeys(("pre", "regular", "post"), session)
        if not rows:
            return {
                "chart": {
                    "result": [{"meta": meta, "indicators": {"quote": [{}], "adjclose": [{}]}}],
                    "error": None,
                }
            }
        names = ("open", "high", "low", "close", "volume")
        quote = {name: [row[1][k] for row in rows] for k, name in enumerate(names)}
        events = {
            "splits": {
                str(t): {"date": t, "numerator": x, "denominator": 1.0, "splitRatio": f"{x}:1"}
                for t, _, x, _ in rows
                if x
            },
            "dividends": {
                str(t): {"amount": x, "date": t, "currency": self.paid_in} for t, _, _, x in rows if x
            },
        }
        indicators = {"quote": [quote], "adjclose": [{"adjclose": [0.9 * each for each in quote["close"]]}]}
        result = {
            "meta": meta,
            "timestamp": [row[0] for row in rows],
            "events": events,
            "indicators": indicators,
        }
        return {"chart": {"result": [result], "error": None}}
