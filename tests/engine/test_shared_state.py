"""Attributes that share memory, or point back at their plugin, still do so after their state is copied."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import fxsim
from fxsim.engine.plugins.state import carry_attributes, copy_attributes, restore, store


class Bare(fxsim.Sleeve):
    def count(self):
        self.calls += 1


def bare(**attributes):
    plugin = Bare()
    vars(plugin).update(attributes)
    return plugin


def resume(running, fresh, names, left_out=()):
    stored = store(running, names, [], {})
    seen = {}
    present = store(fresh, names, [], seen)
    restore(fresh, {name: each for name, each in stored.items() if name not in left_out}, present, seen)


def hand_over(running, fresh, names):
    carry_attributes(running, fresh)


@pytest.mark.parametrize("move", [resume, hand_over])
@pytest.mark.parametrize("names", [("whole", "column", "more"), ("more", "column", "whole")])
@pytest.mark.parametrize("order", "CF")
def test_views_stay_views(move, names, order):
    def made(start):
        whole = np.array([[start, 2.0], [3.0, 4.0], [5.0, 6.0]], order=order)
        more = {"reversed": whole[::-1, 1], "pairs": sliding_window_view(whole[:, 0], 2)}
        return bare(whole=whole, column=whole[:, 0], more=more)

    fresh = made(0.0)
    move(made(1.0), fresh, names)
    fresh.whole *= 10
    assert fresh.column.tolist() == [10, 30, 50]
    assert fresh.more["reversed"].tolist() == [60, 40, 20]
    assert fresh.more["pairs"].tolist() == [[10, 30], [30, 50]]


def test_views_within_one_container_stay_views():
    whole = np.arange(4.0)
    fresh = bare(parts=[])
    resume(bare(parts=[whole[:3], whole[2:]]), fresh, ["parts"])
    fresh.parts[0][2] = 9
    assert fresh.parts[1].tolist() == [9, 3]


def test_an_attribute_left_out_as_unchanged_follows_what_it_shares():
    def made(history):
        return bare(history=history, by_name={"history": history})

    fresh = made([])
    resume(made([1]), fresh, ["history", "by_name"], left_out=["by_name"])
    fresh.history.append(2)
    assert fresh.by_name == {"history": [1, 2]}


def test_a_helpers_array_and_a_bound_method_follow_a_hand_over():
    class Helper:
        def __init__(self, sums):
            self.sums = sums

    def made(start):
        sums = np.full(1, start)
        plugin = bare(sums=sums, helper=Helper(sums), calls=start)
        plugin.step = plugin.count
        return plugin

    fresh = made(0)
    carry_attributes(made(5), fresh)
    fresh.helper.sums += 1
    fresh.step()
    assert fresh.sums.tolist() == [6]
    assert fresh.calls == 6


def test_a_bound_method_follows_a_reset():
    first = bare(calls=5)
    first.step = first.count
    second = Bare()
    second.__dict__ = copy_attributes(vars(first), first, second)
    second.step()
    assert second.calls == 6
    assert first.calls == 5
