import json
import random
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

from fxsim.engine.plugins.plain_data import NotPlain, decode, encode


def there_and_back(value):
    return decode(json.loads(json.dumps(encode(value, "x", {}))), "x", {})


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**80, -0.0, float("nan"), "é", b"\0a", Decimal("1.10"), ["same", "x"]],
        {(1, "a"): {2.5}, 3: frozenset({4}), "3": (), None: OrderedDict(a=1)},
        [deque([1, 2], maxlen=2), deque(), defaultdict(list, a=[1]), Counter("aab")],
        [np.float32(0.1), np.int8(3), np.True_, np.datetime64("2024-01-02"), np.str_("ab"), np.str_("")],
        [
            np.arange(6).reshape(2, 3).T,
            np.zeros(0),
            np.array(1.5),
            np.ones(2, [("a", "f4"), ("b", "i8", (2,))]),
        ],
        [date(2024, 1, 2), datetime(2024, 1, 2, 3, tzinfo=UTC), timedelta(hours=1)],
    ],
)
def test_values_keep_their_types(value):
    assert repr(there_and_back(value)) == repr(value)


@pytest.mark.parametrize("make", [random.Random, np.random.default_rng, np.random.RandomState])
def test_generators_go_on_where_they_were(make):
    generator = make(1)
    generator.random()
    assert there_and_back(generator).random() == generator.random()


def test_an_object_that_is_held_twice_stays_one():
    shared = [1]
    first, second, equal = there_and_back([shared, {"a": shared}, [1]])
    assert first is second["a"]
    assert first is not equal


@pytest.mark.parametrize("value", [object(), [len], defaultdict(lambda: 0), np.array([None])])
def test_other_objects_are_not_plain(value):
    with pytest.raises(NotPlain):
        encode(value, "x", {})
