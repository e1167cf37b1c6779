"""The plugin API: what users' plugins and the built-in ones are written against."""

from fxsim.engine.base.durations import DAY, HOUR, MINUTE, format_instant
from fxsim.engine.base.errors import ConfigError, DataError, FxsimError, PluginError
from fxsim.engine.costs import Fee, Impact, PerSwitch, SoftTurnover, Spread
from fxsim.engine.features.across import demeaned, in_universe, ranked, standardised
from fxsim.engine.features.choice import crossed_above, where
from fxsim.engine.features.columns import column
from fxsim.engine.features.computed import computed
from fxsim.engine.features.extremes import current_drawdown, highest, lowest, max_drawdown
from fxsim.engine.features.forecasting import forecast
from fxsim.engine.features.history import lagged, latest, returns, trailing
from fxsim.engine.features.indicators import adx, bollinger, macd, stochastic, vwap
from fxsim.engine.features.lookups import close_of, series_mean
from fxsim.engine.features.median import median
from fxsim.engine.features.moments import sharpe, sma, std, volatility, zscore
from fxsim.engine.features.pairs import beta, correlation
from fxsim.engine.features.rolling import Window
from fxsim.engine.features.series import series, series_age
from fxsim.engine.features.smoothing import atr, ema, rsi
from fxsim.engine.kernels.ranking import rank
from fxsim.engine.loop import events
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Bar, Book, Input, Trade
from fxsim.engine.plugins.kinds import Cost, Feature, Policy, Sleeve
from fxsim.engine.plugins.scope import Table

__all__ = [
    "DAY", "HOUR", "MINUTE", "Bar", "Book", "ConfigError", "Cost", "DataError", "Feature", "Fee", "FxsimError",
    "Impact", "Input", "PerSwitch", "PluginError", "Policy", "Sleeve", "SoftTurnover", "Spread", "Table",
    "Trade", "Window", "adx", "atr", "beta", "bollinger", "close_of", "column", "compiled", "computed",
    "correlation", "crossed_above", "current_drawdown", "demeaned", "ema", "events", "forecast", "format_instant",
    "highest", "in_universe", "lagged", "latest", "lowest", "macd", "max_drawdown", "median", "rank", "ranked",
    "returns", "rsi", "series", "series_age", "series_mean", "sharpe", "sma", "standardised", "std",
    "stochastic", "trailing", "volatility", "vwap", "where", "zscore",
]  # fmt: skip
