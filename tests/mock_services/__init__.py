"""Stand-ins for Binance, OANDA and Yahoo on loopback, for the tests and the benchmarks.

Each follows its service's specification, or the requests and sample responses in its client's source.
"""
