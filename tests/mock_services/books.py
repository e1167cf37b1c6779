"""Configs on the stand-ins, and settings under which a test need not wait."""

import polars as pl

import fxsim
from fxsim.feeds.services import client, downloads, exchanges, fetcher, oanda, service, yahoo

TREND = {"use": "sma_cross", "fast": 2, "slow": 5}


def hurry(set_attribute=setattr):
    """A stand-in's clock jumps, so it is asked for each time."""
    set_attribute(client, "BACK_OFF", (0.001, 0.002, 0.004, 0.02))
    set_attribute(service.ServerClock, "LIFE", 0.0)
    set_attribute(fetcher, "LONGEST_NAP", 0.02)
    set_attribute(downloads, "RETRY", 0)
    set_attribute(oanda.Oanda, "pause", 0.0)
    set_attribute(yahoo.Yahoo, "pause", 0.0)
    set_attribute(exchanges.ccxt.Exchange, "throttle", lambda self, cost: None)


def book(folder, *data, sleeve=TREND, **tables):
    return fxsim.Config.from_tables({"data": list(data), "sleeves": [sleeve], **tables}, folder)


def coins(server, **keys):
    usual = {"symbols": ["BTC/USDT", "ETH/USDT"], "bar": "1h", "since": "2024-01-01"}
    return {"feed": "ccxt:binance", "url": server.url, **usual, **keys}


def pairs(server, **keys):
    usual = {"symbols": ["EUR_USD", "GBP_USD"], "bar": "1h", "since": "2024-01-01"}
    return {"feed": "oanda", "url": server.url, **usual, **keys}


def stocks(server, **keys):
    return {
        "feed": "yahoo",
        "url": server.url,
        "symbols": ["AAA", "BBB"],
        "bar": "1d",
        "since": "2024-01-01",
        **keys,
    }


def stored(folder, table="1*"):
    """As a user would read them, with times in milliseconds."""
    rows = pl.read_parquet(folder / "data" / "*" / f"{table}-*" / "*.parquet")
    return rows.with_columns(pl.col("time").dt.epoch("ms")).sort("symbol", "time")
