"""Compare fxsim with the reference on random books.

PYTHONPATH=tests python -m reference.compare 10000          # seeds 0 to 9999
PYTHONPATH=tests python -m reference.compare --explain 7    # one that disagrees, cut down to its cause
"""

import argparse
from collections import Counter
from math import isclose

from reference.books import RATE, random_book
from reference.bridge import run_fxsim
from reference.simulator import Run

import fxsim


def same(a, b):
    return a == b if isinstance(a, str) or isinstance(b, str) else isclose(a, b, rel_tol=1e-9, abs_tol=1e-6)


def difference(one, other):
    """The earliest line on which two statements differ, as (key, one's values, the other's), or None."""
    for key in sorted(one.keys() | other.keys()):
        a, b = one.get(key, []), other.get(key, [])
        if len(a) != len(b) or not all(map(same, a, b)):
            return key, a, b
    return None


def coverage(book, result):
    """What a book was set up with, and what really happened in it."""
    summary = result.summary
    facts = {
        "several sleeves": len(book.scripts) > 1,
        "policy": book.allocations,
        "leverage": book.leverage,
        "volume_share": book.volume_share,
        "delay": book.delay,
        "warm-up": book.start,
        "sizing at the decision": book.sizes_at_decision,
        "same close": book.fill == "same_close",
        "nearest path": book.intrabar == "nearest",
        "euros": RATE in book.instruments,
        "lots": book.instruments["A"].lot,
        "quotes": book.instruments["A"].quoted,
        "split": len(result.splits),
        "dividend": summary["carry"].get("dividends"),
        "delisting": len(result.delistings),
        **{key: summary[key] for key in ("ambiguous_bars", "close_outs", "dead")},
    }
    return {
        *(name for name, is_so in facts.items() if is_so),
        *(f"filled: {kind}" for kind in result.triggers["kind"]),
        *(f"order: {action}" for action in result.orders["action"]),
        *(f"refused: {reason}" for reason in summary["refusals"]),
    }


def compare(seeds):
    """Returns each disagreement by its seed, and how many of the other books covered each thing."""
    disagreements, covered = {}, Counter()
    for seed in seeds:
        book = random_book(seed)
        result, statement = run_fxsim(book)
        if found := difference(statement, Run(book).statement):
            disagreements[seed] = found
        else:
            covered.update(coverage(book, result))
            covered["fills in all"] += len(result.fills)
    return disagreements, covered


def explain(seed):
    """Take out every action that the disagreement does not need, and print what is left."""
    book = random_book(seed)

    def disagreement():
        return difference(run_fxsim(book)[1], Run(book).statement)

    if not disagreement():
        return print("fxsim and the reference agree")
    for script in book.scripts:
        for actions in reversed(script.actions.values()):
            for k in reversed(range(len(actions))):
                action = actions.pop(k)
                try:
                    is_needed = not disagreement()
                except fxsim.PluginError:  # a later action names the order
                    is_needed = True
                if is_needed:
                    actions.insert(k, action)
    for script in book.scripts:
        for day, actions in script.actions.items():
            for action in actions:
                print(script.name, "on day", day, *action)
    print("line {}\nfxsim {}\nreference {}".format(*disagreement()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("number", type=int, help="how many books to run, or the seed to explain")
    parser.add_argument("--explain", action="store_true")
    arguments = parser.parse_args()
    if arguments.explain:
        explain(arguments.number)
    else:
        disagreements, covered = compare(range(arguments.number))
        for name, value in *sorted(covered.items()), *disagreements.items():
            print(name, value, sep="\t")
        print(f"{arguments.number - len(disagreements)} of {arguments.number} books agree")
        raise SystemExit(bool(disagreements))
