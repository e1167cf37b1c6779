"""Working out each instrument's currency, sizes and swap from its name, its data and `[instruments]`."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Any

from fxsim.config.config import Config, InstrumentSpec
from fxsim.engine.base.durations import format_instant
from fxsim.engine.base.errors import ConfigError, DataError, suggestion
from fxsim.engine.base.words import listed
from fxsim.engine.plugins.scope import Instrument, Swap
from fxsim.engine.setup.currencies import reachable
from fxsim.feeds.base.currency_units import currency_code, major_unit
from fxsim.feeds.base.symbols import is_fx, split_pair
from fxsim.planning.inputs import Inputs

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday")
NEXT_DAY_SETTLEMENT = {"CAD", "PHP", "RUB", "TRY"}  # against the dollar; their weekend roll is on Thursday
DOLLAR_COINS = {"BUSD", "DAI", "FDUSD", "TUSD", "USDC", "USDT"}
HUNDREDTH_PIPS = {"HUF", "JPY", "THB"}
UNKNOWN = ""

_DEFAULTS = InstrumentSpec()


def settings_by_symbol(config: Config, symbols: list[str]) -> dict[str, InstrumentSpec]:
    """Patterns apply in order, and a symbol's own table last. Symbols that match the same tables share a spec."""
    found = dict.fromkeys(symbols, _DEFAULTS)
    for series in config.action_series():
        owners = series.symbols or []
        found |= dict.fromkeys(owners, found[owners[0]].model_copy(update={str(series.column): series.name}))
    for key in sorted(config.instruments, key=lambda key: key in found):
        matched = [key] if key in found else [symbol for symbol in symbols if fnmatchcase(symbol, key)]
        if not matched:
            raise ConfigError(
                f"[instruments] has '{key}', which matches no symbol. {suggestion(key, symbols)}"
            )
        given = config.instruments[key].model_dump(exclude_unset=True)
        if given.get("swap_rates") and not any(map(is_fx, matched)):
            raise ConfigError(
                f"instruments.{key}.swap_rates: none of {listed(matched)} is a currency pair. Name the pair with "
                '`symbol`, as in symbol = "EURUSD", or give `swap_long` and `swap_short`.'
            )
        before = {id(found[symbol]): found[symbol] for symbol in matched}
        labels = given.get("labels", {}) | ({"sector": given["sector"]} if given.get("sector") else {})
        after = {
            identity: spec.model_copy(update=given | {"labels": spec.labels | labels})
            for identity, spec in before.items()
        }
        found |= {symbol: after[id(found[symbol])] for symbol in matched}
    return found


def describe(config: Config, inputs: Inputs, settings: dict[str, InstrumentSpec]) -> list[Instrument]:
    """Currencies that nothing tells are left UNKNOWN, for `settle_currencies`."""
    instruments, alike = [], dict[object, tuple[Any, ...]]()
    for symbol in inputs.symbols:
        kind = inputs.source_of[symbol], id(settings[symbol]), split_pair(symbol)
        if kind not in alike:  # a universe of stocks differs only in name
            alike[kind] = _instrument(config, inputs, symbol, settings[symbol])[1:]
        instrument = Instrument._make((symbol, *alike[kind]))
        if instrument.borrow_slot is not None:
            slots = inputs.slots[str(settings[symbol].borrow_fee)]
            instrument = instrument._replace(borrow_slot=slots.slot(symbol))
        instruments.append(instrument)
    _check_borrow_fees(inputs, borrowers(settings))
    if config.account.cash_rate:
        _check_perpetuals(inputs, instruments, settings)
    return instruments


def borrowers(settings: dict[str, InstrumentSpec]) -> dict[str, list[str]]:
    """The symbols whose borrow fee is a series, by its name."""
    found: dict[str, list[str]] = {}
    for symbol, spec in settings.items():
        if isinstance(spec.borrow_fee, str):
            found.setdefault(spec.borrow_fee, []).append(symbol)
    return found


def _check_borrow_fees(inputs: Inputs, borrowers: dict[str, list[str]]) -> None:
    for name, symbols in borrowers.items():
        series = inputs.find_series(name, "borrow_fee")
        if series.keys and set(series.keys).isdisjoint(symbols):
            hint = suggestion(symbols[0], series.keys)
            raise ConfigError(f"The borrow_fee series '{name}' has no rows for {listed(symbols)}. {hint}")
        if (negative := series.value < 0).any():
            row = int(negative.argmax())
            raise DataError(
                f"The borrow_fee series '{name}' has {series.value[row]:g} at {format_instant(series.time[row])}. "
                "Give the fee that a short pays, not the rebate that it earns."
            )


def _check_perpetuals(
    inputs: Inputs, instruments: list[Instrument], settings: dict[str, InstrumentSpec]
) -> None:
    """A pattern's `funding` may reach a spot coin, which would then be held while its cash earns interest."""
    unsure: dict[str, list[str]] = {}
    for each in instruments:
        spec = settings[each.symbol]
        if spec.funding and spec.funded is None and each.tradable and not each.signed:
            unsure.setdefault(spec.funding, []).append(each.symbol)
    for name, symbols in unsure.items():
        keys = set(inputs.find_series(name, f"instruments.{symbols[0]}.funding").keys)
        if not keys.isdisjoint(symbols) and (missing := [each for each in symbols if each not in keys]):
            raise ConfigError(
                f"The funding series '{name}' has no rows for {listed(missing)}, so it is unclear whether holding "
                "that takes cash. Under [instruments], give it `funded`: true for spot, and false for a perpetual."
            )


def _instrument(config: Config, inputs: Inputs, symbol: str, spec: InstrumentSpec) -> Instrument:
    source, data = inputs.sources[inputs.source_of[symbol]], inputs.specs[inputs.source_of[symbol]]
    is_us_stock = source.market.holidays and source.market.name in ("us_equity", "XNYS")
    base, quote = split_pair(symbol) or (None, "USD" if is_us_stock else UNKNOWN)
    currency, units = _currency_of(spec.currency or currency_code(data.currency or "") or quote, config)
    is_currency_pair = is_fx(symbol)
    pip = spec.pip or (_pip(base, quote) if is_currency_pair else None)
    swap = _swap(inputs, symbol, spec, pip, (base, quote) if base and is_currency_pair else None)
    on_margin = is_currency_pair or swap is not None or spec.funding is not None or spec.multiplier != 1
    is_spared = spec.borrow_fee and on_margin and not spec.funded and not _fee_is_meant(config, symbol)
    fee = 0.0 if is_spared else spec.borrow_fee
    fees = (
        inputs.interest_rates(fee, f"instruments.{symbol}.borrow_fee", are_fees=True)
        if isinstance(fee, str)
        else None
    )
    funded = not on_margin if spec.funded is None else spec.funded
    return Instrument(
        symbol=symbol,
        currency=currency,
        base=base if currency == quote or quote in DOLLAR_COINS else None,
        bar=source.bar,
        seven_day=source.market.seven_day,
        has_opens="open" in source.fields,
        has_volume="volume" in source.fields,
        has_quotes="close_spread" in source.fields,
        tradable=data.tradable,
        multiplier=spec.multiplier / units,
        lot=spec.lot,
        pip=pip,
        leverage=spec.leverage or config.account.leverage,
        funded=funded,
        hedged=spec.hedged or not funded,
        signed="multiplier" in spec.model_fields_set,
        borrow_fee=0.0 if isinstance(fee, str) else fee,
        borrow_slot=fees.slot(symbol) if fees else None,
        swap=swap,
        market=source.market,
        stated_raw=source.timing.adjusted is False,
        labels=tuple(spec.labels.items()),
    )


def _currency_of(code: str, config: Config) -> tuple[str, float]:
    """The currency that prices in `code` are valued in, and how many of their units make one of it."""
    currency, units = major_unit(code)
    if account := config.account.currency:  # which may be kept in pence too
        account_major, account_units = major_unit(account)
        if account_major == currency:
            return account, units / account_units
    return currency, units


def _fee_is_meant(config: Config, symbol: str) -> bool:
    """A pattern's borrow fee is for the stocks among what it matches, unless it describes contracts itself."""
    return any(
        table.borrow_fee and (key == symbol or (table.multiplier != 1 and fnmatchcase(symbol, key)))
        for key, table in config.instruments.items()
    )


def _pip(base: str | None, quote: str) -> float | None:
    if base in ("XAU", "XAG", "XPT", "XPD"):
        return None  # brokers disagree on a metal's pip
    return 0.01 if quote in HUNDREDTH_PIPS else 0.0001


def _swap(
    inputs: Inputs, symbol: str, spec: InstrumentSpec, pip: float | None, pair: tuple[str, str] | None
) -> Swap | None:
    """Values given outright win over rates."""
    next_day = pair is not None and "USD" in pair and not NEXT_DAY_SETTLEMENT.isdisjoint(pair)
    usual = "friday" if pair is None else "thursday" if next_day else "wednesday"
    triple_day = WEEKDAYS.index(spec.triple_day or usual)
    for long, short, suffix in (
        (spec.swap_long_pips, spec.swap_short_pips, "_pips"),
        (spec.swap_long, spec.swap_short, ""),
    ):
        if long is not None or short is not None:
            if suffix and pip is None:
                raise ConfigError(f"instruments.{symbol}: a swap in pips needs `pip`.")
            scale = pip if suffix and pip else 1.0
            sides = [float("nan") if side is None else side * scale for side in (long, short)]
            return Swap(sides[0], sides[1], in_price=bool(suffix), triple_day=triple_day)
    if spec.swap_rates is None or pair is None:
        return None
    rates = inputs.interest_rates(spec.swap_rates, f"instruments.{symbol}.swap_rates")
    for currency in (currency for currency in pair if currency not in rates.keys):
        raise ConfigError(
            f"{symbol}'s swap needs a rate for {currency}, which '{spec.swap_rates}' lacks. "
            f"{suggestion(currency, rates.keys)}"
        )
    return Swap(
        -spec.swap_markup, -spec.swap_markup, False, rates.slot(pair[0]), rates.slot(pair[1]), triple_day
    )


def settle_currencies(
    instruments: list[Instrument], traded: Collection[int], stated: str | None
) -> tuple[list[Instrument], str, list[str]]:
    """The instruments with every currency known, the account's currency, and what was assumed."""
    notes, home = [], stated or "USD"
    known = {home, *reachable(instruments, home)}
    coins = sorted({instruments[i].currency for i in traded} & DOLLAR_COINS - known)
    if coins:
        notes.append(f"Prices in {' and '.join(coins)} are taken to be in US dollars.")
        instruments = [
            each._replace(currency="USD") if each.currency in coins else each for each in instruments
        ]
        known = {home, *reachable(instruments, home)}
    quoted = sorted({instruments[i].currency for i in traded} - {UNKNOWN})
    if stated is None and quoted and known.isdisjoint(quoted):
        bases = {instruments[i].base for i in traded}
        home = quoted[0] if len(quoted) == 1 or len(bases) > 1 else bases.pop() or quoted[0]
        notes.append(f"The account is in {home}, because nothing converts these prices to USD.")
    unknown = [instruments[i].symbol for i in sorted(traded) if instruments[i].currency == UNKNOWN]
    if unknown and (home != "USD" or set(quoted) - {home}):
        notes.append(f"{listed(unknown)}: prices are taken to be in {home}.")
    return (
        [each._replace(currency=home) if each.currency == UNKNOWN else each for each in instruments],
        home,
        notes,
    )
