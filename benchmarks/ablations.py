"""What each exploration technique and reward adds to a DQN.

    python benchmarks/ablations.py control [--out DIR]
    python benchmarks/ablations.py pooled --epsilon --markets 20 [--out DIR]
    python benchmarks/ablations.py benchmarks/study/book.toml [--out DIR]

The DQN has the `target_vol` action, except in `pooled`, where it is a sleeve of ten planted instruments.
Every variant trains five seeds on each market or fold. With --out, a second call resumes.
"""

import argparse
from pathlib import Path
from statistics import fmean, stdev

from control_market import control_config, pooled_config
from timing import print_table

import fxsim

PENALTIES = {"drawdown_penalty": 1, "change_penalty": 0.1}
VARIANTS = {
    "Defaults": {},
    "Blended ε": {"adapt": "blend"},
    "Volatility ε": {"adapt": "volatility"},
    "Bonus": {"bonus": True},
    "sharpe_change": {"reward": "sharpe_change", "gamma": 0.9, **PENALTIES},
    "sharpe_level": {"reward": "sharpe_level", "gamma": 0.99, **PENALTIES},
    "Aggressive profile": {"profile": "aggressive"},
    "No early stopping": {"validation": 0},
}
PLANTED = {"control": control_config, "pooled": pooled_config}
FIRST_MARKET = 100  # control.py and pooling.py check the defaults that are chosen here, on other markets


def configs(source, name, markets):
    if source in PLANTED:
        return [PLANTED[source](FIRST_MARKET + k, **VARIANTS[name]) for k in range(markets)]
    policy = {"use": "dqn", "action": "target_vol", **VARIANTS[name]}
    return [fxsim.Config.load(source, {"policies": [policy], "validate.test": "2y"})]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="'control', 'pooled', or a config with sleeves and costs")
    parser.add_argument("--markets", type=int, default=3, help="how many planted ones")
    parser.add_argument("--epsilon", action="store_true", help="vary only how ε adapts")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--workers", type=int)
    options, rows, first = parser.parse_args(), [], None
    out = options.out
    names = [name for name in VARIANTS if not options.epsilon or VARIANTS[name].keys() <= {"adapt"}]
    for number, name in enumerate(names):
        found = [
            fxsim.validate(config, out=out and out / f"{number}-{k}", workers=options.workers, placebos=0)
            for k, config in enumerate(configs(options.source, name, options.markets))
        ]
        seeds = [seed["uplift"] for each in found for seed in each.summary["seeds"]["each"]]
        first = first or seeds
        gains = [ours - theirs for ours, theirs in zip(seeds, first, strict=True)]
        gain = f"{fmean(gains):+.3f} ± {stdev(gains) / len(gains) ** 0.5:.3f}" if number else ""
        turnover = fmean(each.summary["book"]["turnover"] for each in found)
        uplift = fmean(each.uplift for each in found)
        rows.append(
            (name, f"{uplift:+.2f}", f"{min(seeds):+.2f} to {max(seeds):+.2f}", gain, f"{turnover:.1f}")
        )
        print(*rows[-1], sep="  ", flush=True)
    print_table(("Variant", "Uplift", "Single seeds", "Gain on the defaults, seed by seed", "Turnover"), rows)


if __name__ == "__main__":
    main()
