"""A run's config: its tables, reading it from TOML, and changing values by dotted key."""

import datetime
import tomllib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from fxsim.config.keys import assign, explain, refuse_without_table
from fxsim.config.validate_table import ValidateSpec
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.settings import Settings
from fxsim.engine.plugins.base import Plugin
from fxsim.feeds.base.currency_units import currency_code
from fxsim.feeds.config.specs import DataSpec, SeriesSpec
from fxsim.feeds.store.layout import action_series, as_stored

# The table's name is also that of a method which pydantic has deprecated.
warnings.filterwarnings("ignore", 'Field name "validate" in "Config"')

LARGEST_CONFIG = 8_000_000  # bytes
LONGEST_DELAY = 1_000  # bars

Positive = Annotated[float, Field(gt=0)]
Label = Annotated[str, BeforeValidator(lambda code: str(code) if type(code) is int else code)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Currency = Annotated[str, Field(pattern=r"^[A-Za-z0-9]{2,12}$"), AfterValidator(currency_code)]


def _annual_rate(rate: Any) -> Any:
    if isinstance(rate, float) and abs(rate) >= 1:
        raise ValueError("a rate is a fraction a year, so 5% is 0.05")
    return rate


def _borrow_fee(fee: float | str) -> Any:
    if isinstance(fee, float) and fee < 0:
        raise ValueError("a fee cannot be negative")
    return _annual_rate(fee)


def _moment(value: Any) -> Any:
    """Parse a start or an end. A date stays a date, because it means the whole of the book's day."""
    if value is None:
        return None
    if isinstance(value, np.datetime64):
        value = str(value)
    if isinstance(value, str):
        kind = datetime.date if len(value.strip()) <= len("2018-01-01") else datetime.datetime
        try:
            value = kind.fromisoformat(value.strip())
        except ValueError:
            value = None
    if not isinstance(value, datetime.date) or not 1680 < value.year < 2260:
        raise ValueError("give a date such as 2018-01-01, or a time such as 2018-01-01T14:30:00Z")
    if isinstance(value, datetime.datetime) and value.tzinfo is None and value.time() == datetime.time():
        return value.date()  # as pandas writes dates
    return value


Rate = Annotated[float, AfterValidator(_annual_rate)]
Moment = Annotated[Any, BeforeValidator(_moment)]


class Account(Settings):
    currency: Currency | None = None
    cash: Positive = 1_000_000.0
    cash_rate: Annotated[float | str, AfterValidator(_annual_rate)] = 0.0  # or a series' name
    debit_spread: Annotated[Rate, Field(ge=0)] = 0.0
    leverage: Positive | None = None
    close_out: Fraction = 0.5


class InstrumentSpec(Settings):
    """The keys that hold text, other than `currency` and `sector`, name a series."""

    currency: Currency | None = None
    multiplier: Positive = 1.0
    lot: Annotated[float, Field(ge=0)] = 0.0
    pip: Positive | None = None
    leverage: Positive | None = None
    funded: bool | None = None
    hedged: bool = False
    borrow_fee: Annotated[float | str, AfterValidator(_borrow_fee)] = 0.0
    swap_long: Rate | None = None
    swap_short: Rate | None = None
    swap_long_pips: float | None = None
    swap_short_pips: float | None = None
    swap_rates: str | None = None
    swap_markup: Annotated[Rate, Field(ge=0)] = 0.0
    triple_day: Literal["monday", "tuesday", "wednesday", "thursday", "friday"] | None = None
    funding: str | None = None
    splits: str | None = None
    dividends: str | None = None
    delisting: str | None = None
    sector: Label | None = None  # short for `labels.sector`
    labels: dict[str, Label] = Field(default_factory=dict)


class RunSpec(Settings):
    fill: Literal["next_open", "same_close"] = "next_open"
    start: Moment = None
    end: Moment = None
    benchmark: str | None = None
    periods_per_year: Positive | None = None
    volume_share: Fraction | None = None
    intrabar: Literal["worst", "nearest"] = "worst"
    sizing: Literal["fill", "decision"] = "fill"
    delay: Annotated[int, Field(ge=0, le=LONGEST_DELAY)] = 0
    dead_after: Annotated[int, Field(ge=1, le=10**9)] = 10


class Limits(Settings):
    max_drawdown: Fraction | None = None
    max_exposure: Positive | None = None


class PluginSpec(Settings):
    """`use` is a name, or a plugin made in Python. The other keys are the plugin's parameters."""

    model_config = ConfigDict(extra="allow")

    use: str | Plugin
    options: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _once_each(self) -> Self:
        for name in self.options.keys() & (self.model_extra or {}):
            raise ValueError(f"'{name}' is given both by itself and under `options`. Keep one")
        return self

    @property
    def values(self) -> dict[str, Any]:
        return {**(self.model_extra or {}), **self.options}


class Config(Settings):
    """A run's checked settings, with an attribute for each table of the TOML file.

    docs/reference/config.md has every key.

    >>> fxsim.Config.load("book.toml").with_values({"account.cash": 50_000}).account.cash
    50000.0
    """

    folder: Path = Field(default_factory=Path.cwd, exclude=True)  # paths are relative to it
    account: Account = Field(default_factory=Account)
    data: Annotated[list[DataSpec], Field(min_length=1)]
    series: list[SeriesSpec] = Field(default_factory=list)
    instruments: dict[str, InstrumentSpec] = Field(default_factory=dict)
    sleeves: Annotated[list[PluginSpec], Field(min_length=1)]
    policies: list[PluginSpec] = Field(default_factory=list)
    costs: list[PluginSpec] = Field(default_factory=list)
    run: RunSpec = Field(default_factory=RunSpec)
    limits: Limits = Field(default_factory=Limits)
    validate: ValidateSpec = Field(default_factory=ValidateSpec)  # type: ignore[assignment]

    @classmethod
    def load(cls, path: str | Path, changes: Mapping[str, Any] | None = None) -> Self:
        path = Path(path).expanduser().resolve()
        return cls.from_tables(read_toml(path), path.parent, changes, f"{path.name}: ")

    @classmethod
    def from_tables(
        cls,
        tables: Mapping[str, Any],
        folder: Path,
        changes: Mapping[str, Any] | None = None,
        source: str = "",
    ) -> Self:
        tables = as_tables(tables)
        for key, value in (changes or {}).items():
            refuse_without_table(cls, tables, key)
            assign(tables, key, value)
        if "folder" in tables:
            raise ConfigError(f"{source}'folder' is not a key. Paths are relative to the config.")
        try:
            return cls.model_validate({**tables, "folder": folder})
        except ValidationError as error:
            raise ConfigError(source + explain(cls, error)) from None

    def with_values(self, changes: Mapping[str, Any]) -> Self:
        """A copy with other values at keys such as "sleeves.trend.fast"."""
        return self.from_tables(self.tables(), self.folder, changes)

    def tables(self) -> dict[str, Any]:
        """What was set, as plain dicts and lists. Frames and plugins are the same objects."""
        return {name: value for name, value in as_tables(self).items() if name != "folder"}

    def source(self, k: int) -> DataSpec:
        """An entry of `[[data]]` as its reader needs it."""
        path = self.data[k].path
        is_stdin = isinstance(path, str) and path == "-"
        spec = self.data[k].model_copy(update={"path": path if is_stdin else self.locate(path)})
        if spec.feed:
            spec = as_stored(spec, self.locate(spec.store))
        spec._contracts = tuple(
            key for key, each in self.instruments.items() if "multiplier" in each.model_fields_set
        )
        return spec

    def series_sources(self) -> list[SeriesSpec]:
        """The entries of `[[series]]` as their reader needs them, and the splits and dividends that feeds gave."""
        specs = [
            as_stored(spec, self.locate(spec.store))
            if spec.feed
            else spec.model_copy(update={"path": self.locate(spec.path)})
            for spec in self.series
        ]
        return specs + self.action_series()

    def action_series(self) -> list[SeriesSpec]:
        feeds = ((k, spec) for k, spec in enumerate(self.data) if spec.feed)
        return [each for k, spec in feeds for each in action_series(spec, self.locate(spec.store), k)]

    def locate(self, path: Any) -> Any:
        """A path or glob made absolute. A table in memory is passed through."""
        return self.folder / Path(path).expanduser() if isinstance(path, str | Path) else path


def read_toml(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise ConfigError(f"{path} does not exist.")
    with path.open("rb") as file:
        if len(raw := file.read(LARGEST_CONFIG + 1)) > LARGEST_CONFIG:
            raise ConfigError(f"{path.name} is over {LARGEST_CONFIG // 10**6} MB, the limit for a config.")
    try:
        return tomllib.loads(raw.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError(f"{path.name} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        is_bad_escape = "\\" in str(error) or "hex value" in str(error)
        hint = " Write a Windows path in single quotes." if is_bad_escape else ""
        raise ConfigError(f"{path.name} is not valid TOML: {error}.{hint}") from None


def as_tables(value: Any) -> Any:
    if isinstance(value, Settings):
        given, fields = value.model_fields_set, vars(value) | (value.model_extra or {})
        value = {name: item for name, item in fields.items() if name in given}
    if isinstance(value, Mapping):
        return {key: as_tables(item) for key, item in value.items()}
    return [as_tables(item) for item in value] if isinstance(value, list) else value
