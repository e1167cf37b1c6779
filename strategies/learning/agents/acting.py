"""An agent during a run. Training and evaluation observe and act through the same methods."""

import math
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.api import ConfigError, Feature, format_instant
from fxsim.engine.base.arrays import F64, I64, U32, Flags, read_only
from fxsim.engine.base.durations import NEVER, to_instant
from fxsim.engine.base.errors import DataError
from fxsim.engine.native.intrinsics import COMPILED_FORMS
from fxsim.engine.native.jit import jit
from fxsim.engine.plugins.contexts import WithFeatures
from fxsim.engine.plugins.feature import by_name
from fxsim.strategies.learning.agents.design import Design, decides_every
from fxsim.strategies.learning.agents.observing import Signals, input_terms, named_features
from fxsim.strategies.learning.models import forward
from fxsim.strategies.learning.models.forward import F32
from fxsim.strategies.learning.models.model import Actor, Model

# Who picks the actions. An environment writes them into `wish`.
NETWORK, SCRIPT, ENVIRONMENT = range(3)

_evaluate = jit(forward.evaluate)


def _run_networks(layout: I64, weights: F32, scaling: F64, inputs: F64, work: F32, values: F64) -> bool:
    return forward.evaluate(layout, weights, scaling, inputs, work, values)


# A plugin is compiled with bounds checks, which would keep the networks' loops from vectorising.
COMPILED_FORMS[cast(Any, _run_networks)] = cast(Any, _evaluate)._dispatcher


class Acting(Design):
    """An action is a vector within [-1, 1], and a discrete one is a row of `menu`.

    A policy takes one action at a time. A sleeve takes one for each instrument that it trades, and each of those has
    a `row` of `wish` and `held`.
    """

    _design: ClassVar[type[Design]]  # the class that the config named
    _range: ClassVar[tuple[float, float, int]]  # the defaults of `low`, `high` and `levels`
    _source: int = NETWORK
    _in_sample: bool = False
    uncertainty: float = math.nan  # the share of the ensemble's members that did not vote with the majority

    inputs: F64  # of the latest row to be observed
    wish: F64
    held: F64  # the action in force, in its own units
    moved: F64  # one number: the sum of all the changes in `held`
    peeking: Flags  # one flag: observe, and stop there
    first_observed: I64  # one number: the row of `picks` that the first row of actions observes
    turns_taken: I64  # of the script, by each row
    menu: F64
    picks: U32  # places among the signals: a row for each observation
    script: F64
    net_layout: I64
    net_weights: F32
    net_scaling: F64
    net_work: F32
    net_values: F64
    votes: I64

    # What each action space says of itself.

    def dimensions(self) -> list[str]:
        """A name for each number of a continuous action, and of `held`."""
        raise NotImplementedError

    def choices(self) -> dict[str, list[float]]:
        """The discrete actions by name."""
        low, high, levels = self.bounds()
        steps = np.linspace(-1, 1, levels).tolist()
        return {f"{stretch(step, low, high):.6g}": [step] for step in steps}

    def terms(self) -> dict[str, Any]:
        """What else gives the inputs and actions their meaning, and so must match a model."""
        return {}

    def default_observation(self) -> list[str]:
        return ["returns", "volatility", "action"]

    def columns(self) -> list[list[int]]:
        """For each observation, the sleeves or instruments whose features are in it."""
        return [list(range(len(self.scope.names)))]

    def acts_on(self) -> list[int]:
        """The observations that get an action. An environment's episode takes one of them."""
        return [0]

    def state_names(self) -> list[str]:
        """The inputs of the observation "action": `held`, then any that `own_state` fills in."""
        return self.dimensions()

    # Setting up.

    def bounds(self) -> tuple[float, float, int]:
        given = self.low, self.high, self.levels
        low, high, levels = (b if a is None else a for a, b in zip(given, self._range, strict=True))
        if low >= high:
            raise ConfigError(f"low = {low} must be below high = {high}.")
        return low, high, int(levels)

    def is_continuous(self) -> bool:
        if self._algorithm == "dqn" and self.continuous:
            raise ConfigError('DQN needs discrete actions. For continuous ones, use = "ppo".')
        by_default = self._algorithm == "ppo" and self.action != "selector"
        return by_default if self.continuous is None else self.continuous

    def outputs(self) -> list[str]:
        return self.dimensions() if self.is_continuous() else list(self.choices())

    def all_terms(self) -> dict[str, Any]:
        return {
            "every": decides_every(self),
            "seconds a bar": self.scope.bar / 1e9,
            "continuous": self.is_continuous(),
            **self.terms(),
            **input_terms(self, self._entries(), by_name(self._design.features(self))),
        }

    def _entries(self) -> list[str | Feature]:
        if self.observation is not None:
            return self.observation
        return [*self.default_observation(), *(["drawdown"] if self.drawdown_penalty else [])]

    def features(self) -> dict[str, Feature]:
        entries = self._entries()
        wanted = named_features(self, entries) | by_name(self._design.features(self))
        signals = Signals(wanted, self.scope, self.columns())
        self.picks, self.picked = read_only(np.array(signals.picks, np.uint32).ravel()), len(signals.names)
        own = [f"action.{name}" for name in self.state_names()] if "action" in entries else []
        self.action_at = self.picked if own else -1
        self.drawdown_at = self.picked + len(own) if "drawdown" in entries else -1
        own += ["drawdown"] if "drawdown" in entries else []
        self.input_names, self.pooled_names = signals.names + own, signals.pooled_names + own
        if not self.input_names:
            raise ConfigError("its observation is empty.")
        return signals.taps

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.action_width = width = len(self.dimensions())
        self.row_count = rows = 1 if self._source == ENVIRONMENT else len(self.acts_on())
        self.start, self.trained_until = self.scope.start, -NEVER
        self.discrete = not self.is_continuous()
        self.menu = read_only(np.array(list(self.choices().values()), float))
        self.script = read_only(np.zeros((0, width)))
        # Two long, since a length of one may be compiled in.
        self.net_layout, self.votes = read_only(np.zeros(2, np.int64)), np.zeros(len(self.menu), np.int64)
        self.net_weights, self.net_work = read_only(np.zeros(2, np.float32)), np.zeros(2, np.float32)
        self.net_scaling, self.net_values = read_only(np.zeros(2)), np.zeros(2)
        if self._source != ENVIRONMENT:
            self._find_source()
        return {
            **self._design.arrays(self, n),
            "inputs": np.zeros(len(self.input_names)),
            "wish": np.zeros(rows * width),
            "held": np.zeros(rows * width),
            "first_observed": np.array(self.acts_on()[:1], np.int64),
            "turns_taken": np.zeros(rows, np.int64),
            "moved": np.zeros(1),
            "peeking": np.zeros(1, np.bool_),
        }

    def _find_source(self) -> None:
        if self.actions is not None:
            wishes = [self.wish_of(action) for action in self.actions]
            self._source, self.script = SCRIPT, read_only(np.reshape(wishes, (-1, self.menu.shape[1])))
        elif self.model is not None:
            try:
                model = self.model if isinstance(self.model, Model) else Model.load(self.model)
            except DataError as error:  # or it would be shown as the plugin's crash
                raise ConfigError(str(error)) from error
            self._adopt(model)
        elif not hasattr(self, "predict"):
            raise ConfigError(
                "it has no model. Make one with `fxsim train CONFIG --out model.safetensors` and set "
                'model = "model.safetensors", or let `fxsim validate` train it.'
            )

    def _adopt(self, model: Model) -> None:
        card = model.card
        if self._algorithm not in (None, card.algorithm):
            raise ConfigError(f'its model was trained with use = "{card.algorithm}".')
        terms, pair = self.all_terms(), ("perpetual", "spot")
        # Like a policy's sleeves, the pair may move to other instruments, but only as a whole.
        if all(card.terms.get(key) not in (self.perpetual, self.spot) for key in pair):
            terms = {name: value for name, value in terms.items() if name not in (*pair, "carry")}
        # A model of several instruments names none, and so may trade any.
        names = self.pooled_names if list(card.observation) == self.pooled_names else self.input_names
        model.require(observation=names, action=self.action, outputs=self.outputs(), terms=terms)
        self.use_actor(model.actor(self.seed))
        self.trained_until = to_instant(card.train_end)

    def use_actor(self, actor: Actor) -> None:
        layout, weights, scaling, self.net_work, self.net_values = actor.buffers()
        self.net_layout, self.net_weights = read_only(layout), read_only(weights)
        self.net_scaling, self._source = read_only(scaling), NETWORK

    def wish_of(self, action: Any) -> F64:
        """An action from outside, checked. A continuous one is clipped, as a network's is."""
        count, width = self.menu.shape
        given = np.asarray(action).reshape(-1)
        if self.discrete and given.shape == (1,) and given.dtype.kind in "iu" and 0 <= given[0] < count:
            return np.array(self.menu[given[0]])
        if not self.discrete and given.shape == (width,) and given.dtype.kind in "iuf":
            wish: F64 = np.clip(given.astype(float), -1.0, 1.0)
            if not np.isnan(wish).any():
                return wish
        wanted = f"a whole number from 0 to {count - 1}" if self.discrete else f"{width} numbers in [-1, 1]"
        raise ConfigError(f"An action is {wanted}, not {action!r}.")

    def notes(self) -> list[str]:
        notes = self._design.notes(self)
        if self._in_sample:
            notes.append(
                f"In-sample: the model was trained on data up to {format_instant(self.trained_until)}, and "
                "this run trades before then. Start after it, or use `fxsim validate`."
            )
        return notes

    # Compiled.

    def consider(self, view: WithFeatures, row: int) -> bool:
        """Bring a row of `wish` up to date, and return whether to act on it."""
        if self.peeking[0]:
            self.observe(view, row)
            return False
        if self._source == NETWORK:
            self.observe(view, row)
            self._in_sample |= self.start <= view.time < self.trained_until
            self.think(row)
        elif self._source == SCRIPT and view.time >= self.start and self.turns_taken[row] < len(self.script):
            for d in range(self.action_width):
                self.wish[row * self.action_width + d] = self.script[self.turns_taken[row], d]
            self.turns_taken[row] += 1
        return True

    def observe(self, view: WithFeatures, row: int) -> None:
        inputs, signals, picks = self.inputs, view.signals, self.picks
        first = (self.first_observed[0] + row) * self.picked
        for k in range(self.picked):
            inputs[k] = signals[picks[first + k]]
        if self.action_at >= 0:
            for d in range(self.action_width):
                self.inputs[self.action_at + d] = self.held[row * self.action_width + d]
            self.own_state(view, row, self.action_at + self.action_width)
        if self.drawdown_at >= 0:
            self.inputs[self.drawdown_at] = self.fall(view)

    def own_state(self, view: Any, row: int, at: int) -> None:
        """Fill in the inputs that `state_names` adds, from position `at`."""

    def fall(self, view: Any) -> float:
        """The drawdown."""
        return float(max(1.0 - view.equity / view.peak, 0.0))

    def think(self, row: int) -> None:
        """The wish stays as it is while an input is not warm."""
        values, first = self.net_values, row * self.action_width
        if not _run_networks(
            self.net_layout, self.net_weights, self.net_scaling, self.inputs, self.net_work, values
        ):
            return
        if not self.discrete:
            for d in range(self.action_width):
                self.wish[first + d] = min(max(values[d], -1.0), 1.0)
            return
        count, members = len(self.menu), self.net_layout[forward.MEMBERS]
        best = forward.best_action(values, 0, count)
        for d in range(self.action_width):
            self.wish[first + d] = self.menu[best, d]
        for a in range(count):
            self.votes[a] = 0
        for member in range(members):
            self.votes[forward.best_action(values, (1 + member) * count, count)] += 1
        self.uncertainty = 1.0 - self.votes[forward.best_action(self.votes, 0, count)] / members

    def hold(self, at: int, value: float) -> None:
        self.moved[0] += abs(value - self.held[at])
        self.held[at] = value


class Predicting(Acting):
    """In place of a network, the user's own `predict`."""

    def think(self, row: int) -> None:
        if np.isfinite(self.inputs).all():
            action = self.predict(self.inputs.copy())  # type: ignore[attr-defined]
            self.wish.reshape(self.row_count, -1)[row] = self.wish_of(action)


def stretch(wish: float, low: float, high: float) -> float:
    """From [-1, 1] to [low, high]."""
    return low + (wish + 1.0) / 2.0 * (high - low)
