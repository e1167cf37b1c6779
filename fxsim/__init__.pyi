# Everything that `import fxsim` offers. __init__.py reads this list, and loads each name on first use.

from .backtesting.backtest import backtest as backtest, configure as configure, run as run
from .backtesting.feature_table import features as features
from .config.config import Config as Config
from .engine.api import (
    DAY as DAY,
    HOUR as HOUR,
    MINUTE as MINUTE,
    Bar as Bar,
    Book as Book,
    ConfigError as ConfigError,
    Cost as Cost,
    DataError as DataError,
    Feature as Feature,
    Fee as Fee,
    FxsimError as FxsimError,
    Impact as Impact,
    Input as Input,
    PerSwitch as PerSwitch,
    PluginError as PluginError,
    Policy as Policy,
    Sleeve as Sleeve,
    SoftTurnover as SoftTurnover,
    Spread as Spread,
    Table as Table,
    Trade as Trade,
    Window as Window,
    adx as adx,
    atr as atr,
    beta as beta,
    bollinger as bollinger,
    close_of as close_of,
    column as column,
    compiled as compiled,
    computed as computed,
    correlation as correlation,
    crossed_above as crossed_above,
    current_drawdown as current_drawdown,
    demeaned as demeaned,
    ema as ema,
    events as events,
    forecast as forecast,
    format_instant as format_instant,
    highest as highest,
    in_universe as in_universe,
    lagged as lagged,
    latest as latest,
    lowest as lowest,
    macd as macd,
    max_drawdown as max_drawdown,
    median as median,
    rank as rank,
    ranked as ranked,
    returns as returns,
    rsi as rsi,
    series as series,
    series_age as series_age,
    series_mean as series_mean,
    sharpe as sharpe,
    sma as sma,
    standardised as standardised,
    std as std,
    stochastic as stochastic,
    trailing as trailing,
    volatility as volatility,
    vwap as vwap,
    where as where,
    zscore as zscore,
)
from .engine.base.errors import (
    FeedError as FeedError,
    Unavailable as Unavailable,
    UnknownSymbol as UnknownSymbol,
)
from .engine.kernels.rolling import (
    drawdown as drawdown,
    rolling_max_drawdown as rolling_max_drawdown,
    rolling_sharpe as rolling_sharpe,
    rolling_volatility as rolling_volatility,
)
from .feeds.calendar.features import clock as clock, minutes_to_close as minutes_to_close, weekday as weekday
from .feeds.services.service import Service as Service
from .fetching import fetch as fetch
from .loading import load as load
from .lookahead.auditor import audit as audit
from .lookahead.findings import Audit as Audit
from .papertrade.pace import Controls as Controls
from .papertrade.run import paper as paper
from .papertrade.status import status as status
from .reporting.writing import report as report
from .research.study import Study as Study, study as study
from .research.sweep import Sweep as Sweep, sweep as sweep
from .research.validation import Validation as Validation
from .research.walk_forward import validate as validate
from .results.comparing import compare as compare
from .results.result import Result as Result
from .results.version import __version__ as __version__
from .screening.screener import Screen as Screen, screen as screen
from .strategies.allocation import EqualWeight as EqualWeight, TargetVol as TargetVol
from .strategies.earnings import Pead as Pead
from .strategies.funding_carry import FundingCarry as FundingCarry
from .strategies.fx_carry import FxCarry as FxCarry
from .strategies.holding import BuyHold as BuyHold, Weights as Weights
from .strategies.learning.agents.agents import (
    Agent as Agent,
    AgentSleeve as AgentSleeve,
    Dqn as Dqn,
    DqnSleeve as DqnSleeve,
    Ppo as Ppo,
    PpoSleeve as PpoSleeve,
)
from .strategies.learning.models.model import Model as Model
from .strategies.long_short import LongShort as LongShort
from .strategies.momentum import Eqmom as Eqmom, Gate60 as Gate60
from .strategies.overlays import CarryBasis as CarryBasis, DepthFilter as DepthFilter, VixGate as VixGate
from .strategies.portfolios.policies import Hrp as Hrp, MinVariance as MinVariance, RiskParity as RiskParity
from .strategies.portfolios.sleeves import (
    HrpSleeve as HrpSleeve,
    MinVarianceSleeve as MinVarianceSleeve,
    RiskParitySleeve as RiskParitySleeve,
)
from .strategies.selector import Selector as Selector
from .strategies.trend import SmaCross as SmaCross, Tsmom as Tsmom
from .training.environments import make_env as make_env, make_vector_env as make_vector_env
from .training.train import train as train
from .training.trainer import Training as Training
from .verdict.comparison import Comparison as Comparison
