"""Connects features to the bars that they read and to the plugins that read them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64, read_only
from fxsim.engine.base.durations import DAY, MONTH, WEEK, parse_duration
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.base.ownership import is_the_engines
from fxsim.engine.features.computed import Lookup
from fxsim.engine.features.lookups import close_of
from fxsim.engine.features.rolling import Rolling
from fxsim.engine.loop import codes
from fxsim.engine.loop.bar_views import advance_resampled
from fxsim.engine.loop.state import Call, ClockState, MarketState, Resampled, View
from fxsim.engine.native.entry_points import compile_stage
from fxsim.engine.native.structs import Context, address_of
from fxsim.engine.plugins.base import Plugin
from fxsim.engine.plugins.binding import Binding
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.plugins.failures import blamed
from fxsim.engine.plugins.kinds import Feature, Stage
from fxsim.engine.plugins.scope import Scope
from fxsim.engine.setup.initial_state import BAR_FIELDS, PRICE_FIELDS, new_view

_CALENDAR = {DAY: codes.EACH_DAY, WEEK: codes.EACH_WEEK, MONTH: codes.EACH_MONTH}


@dataclass(frozen=True)
class Place:
    """Where a feature runs."""

    view: View
    time: Any  # the cell that holds the time of the view's bars
    scope: Scope
    instrument: Any  # the book's index of each instrument; None for a policy's sleeves


@dataclass(frozen=True)
class Signal:
    values: F64
    power: int  # how it scales with prices in a split: 1 for a price, -1 for volume, 0 for a ratio


def bar_fields(view: View) -> dict[str, Any]:
    return {name: read_only(getattr(view, name)) for name in (*BAR_FIELDS, "fresh")}


class Wiring:
    def __init__(self, clock: ClockState, market: MarketState, plain: bool) -> None:
        self.clock, self.market, self.plain = clock, market, plain
        self.bindings: list[Binding] = []
        self.resampled: list[Resampled] = []
        self._longer: dict[tuple[int, int], Place] = {}
        self._built: dict[tuple[int, int, str], Signal] = {}
        self._makers: dict[int, Binding] = {}
        self._inputs: set[str] = set()
        self._priced: list[tuple[Binding, Place, Signal, int]] = []

    def place(self, view: View, scope: Scope) -> Place:
        return Place(view, self.clock._cell("now"), scope, view.instrument if scope.instruments else None)

    def bind(self, plugin: Plugin, who: str, context: Context) -> Binding:
        self.bindings.append(Binding(plugin, who, len(self.bindings), context, self.plain))
        return self.bindings[-1]

    def outputs(
        self, plugin: Stage, who: str, place: Place, days: Place | None = None, every: str | None = None
    ) -> dict[str, F64]:
        """Build a plugin's features. `days` stands in for a policy's "1d" bars, and `every` is a sleeve's."""
        if days:  # policies share none, since a walk-forward hands over some policies and not others
            records = id(place.view), id(days.view)
            self._built = {key: each for key, each in self._built.items() if key[0] not in records}
            self._longer = {key: each for key, each in self._longer.items() if key[0] not in records}
            self._longer[id(place.view), DAY] = days
        with blamed(who, "in `features`"):
            asked = plugin.features()
            if not isinstance(asked, Mapping) or not all(
                isinstance(each, Feature) for each in asked.values()
            ):
                raise ConfigError(
                    "`features` must return a dict of names and features, such as fxsim.sma(20)."
                )
            for name in asked:
                if name in ("n", "target", "allocation") or name.startswith("_") or not name.isidentifier():
                    raise ConfigError(f"'{name}' cannot be the name of a feature.")
        outputs = {}
        for name, feature in asked.items():
            label = f"Feature '{name}' of {who[0].lower()}{who[1:]}"
            outputs[name] = read_only(
                self._build(feature, label, place, _period_of_input(feature) or every).values
            )
        return outputs

    def _build(self, feature: Feature, who: str, home: Place, period: str | None) -> Signal:
        """A feature and its inputs run on the same bars, unless one of them names its own."""
        period = feature._period or period
        with blamed(who, "while it was set up"):
            place = self.place_for(home, period)
            if not isinstance(feature.of, Feature) and feature.of not in BAR_FIELDS:
                raise ConfigError(
                    f"`of` is a bar field or a feature, not {feature.of!r}. {suggestion(str(feature.of), BAR_FIELDS)}"
                )
            if feature.of == "volume" and not any(each.has_volume for each in home.scope.instruments):
                raise ConfigError("its data has no volume.")
        if isinstance(feature.of, Feature):
            source = self._build(feature.of, who, home, period)
        else:
            self._inputs.add(feature.of)
            source = Signal(getattr(place.view, feature.of), 1 if feature.of in PRICE_FIELDS else -1)
        is_built_in = is_the_engines(type(feature)) and not isinstance(feature, Lookup)  # lambdas look alike
        key = id(place.view), id(source.values), repr(feature) if is_built_in else str(len(self.bindings))
        if key not in self._built:
            self._built[key] = self._attach(feature._for_run(place.scope), who, place, source)
        return self._built[key]

    def _attach(self, feature: Feature, who: str, place: Place, source: Signal) -> Signal:
        n = len(place.view.fresh)
        stream = Signal(feature._output(n), source.power if feature.keeps_units else 0)
        fields = {
            "n": n,
            "time": place.time,
            **bar_fields(place.view),
            "value": read_only(source.values),
            "out": stream.values,
            "_series": read_only(self.market.series),
            "_series_time": read_only(self.market.series_time),
            "_series_total": read_only(self.market.series_total),
            "_series_count": read_only(self.market.series_count),
            "_closes": read_only(self.market.bars.close),
            "_closed_at": read_only(self.market.closed_at),
            "_crowded": self.clock._cell("stop", writable=True),
        }
        binding = self.bind(feature, who, Input.of(fields))
        self._makers.setdefault(address_of(stream.values), binding)
        place.view._rebind("features", [*place.view.features, binding.call])
        if source.power and place.instrument is not None:
            self._priced.append((binding, place, stream, source.power))
        return stream

    def place_for(self, home: Place, period: str | None) -> Place:
        """Where bars of that length are built from those of `home`, which is returned if they are its own."""
        length = parse_duration(period) if period else 0
        if (id(home.view), length) in self._longer:
            return self._longer[id(home.view), length]
        if not period or length == home.scope.bar:
            return home
        if length < home.scope.bar or not (length in _CALENDAR or (length and DAY % length == 0)):
            raise ConfigError(
                f"'{period}' must be longer than the bars, and divide a day or be 1d, 1w or 1mo."
            )
        instruments = np.arange(len(home.view.fresh), dtype=np.uint32)
        resampled = Resampled(
            source=home.view,
            forming=new_view(instruments),
            bars=new_view(instruments),
            length=0 if length in _CALENDAR else length,
            schedule=_CALENDAR.get(length, 0),
        )
        self.resampled.append(resampled)
        stage = compile_stage(advance_resampled, ClockState._layout, Resampled._layout)
        call = Call(entry_point=stage.address, first=self.clock._address, second=resampled._address)
        home.view._rebind("features", [*home.view.features, call])
        place = Place(
            resampled.bars, resampled.bars._cell("time"), replace(home.scope, bar=length), home.instrument
        )
        self._longer[id(home.view), length] = place
        return place

    def maker_of(self, values: Any) -> Binding | None:
        """The feature whose output an array is, or is a view of."""
        return self._makers.get(address_of(values))

    def reads_details(self) -> bool:
        """Whether any plugin may look at a bar's open, high, low or volume."""
        names = self._inputs.union(*(binding.names for binding in self.bindings))
        is_plain = not all(binding.is_compiled for binding in self.bindings)
        return is_plain or not names.isdisjoint(("open", "high", "low", "volume"))

    def make_room(self) -> None:
        for binding in self.bindings:
            if isinstance(binding.plugin, Rolling) and binding.plugin.is_crowded():
                with blamed(binding.who, "as its window grew"), binding.in_python() as feature:
                    feature.make_room()

    def restate(self, views: list[View], i: int, factor: float) -> None:
        """Put what bars and features remember of instrument `i` in its units after a split."""
        held = [(view, view.instrument) for view in views if view.narrow or view is self.market.bars]
        for resampled in self.resampled:
            if any(resampled.source is view for view in views):
                held += [
                    (resampled.forming, resampled.source.instrument),
                    (resampled.bars, resampled.source.instrument),
                ]
        for view, instrument in held:
            for name in BAR_FIELDS:
                getattr(view, name)[instrument == i] *= factor if name in PRICE_FIELDS else 1 / factor
        for binding in self.bindings:
            if isinstance(binding.plugin, close_of) and i in (binding.plugin.upper, binding.plugin.lower):
                raise ConfigError(
                    f"{binding.who} reads the raw close of a symbol that splits. Use adjusted prices."
                )
        for binding, place, stream, power in self._priced:
            for j in np.flatnonzero(place.instrument == i).tolist():
                stream.values[j] *= factor**stream.power
                with blamed(binding.who, "at a split"), binding.in_python() as feature:
                    feature.rescale(j, factor**power)


def _period_of_input(feature: Feature) -> str | None:
    return feature.of._period or _period_of_input(feature.of) if isinstance(feature.of, Feature) else None
