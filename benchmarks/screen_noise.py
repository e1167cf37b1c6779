"""How often a screen's t-statistics pass 1.96 for signals that know nothing. The right answer is 5%.

Returns have fat tails, a drift, a common factor and volatility that clusters. The argument is the number of markets.
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from timing import print_table

from fxsim.screening.scores import across_instruments, through_time
from fxsim.screening.significance import t_statistic

HORIZONS = (1, 5, 20, 60)


def market(random, days, count):
    """Some signals, and the returns from the next close."""
    heat = np.exp(3 * pd.Series(random.normal(size=days + 200)).ewm(alpha=0.03).mean().to_numpy()[200:, None])
    steps = 0.0003 + 0.008 * heat * (random.standard_t(4, (days, count)) + random.normal(size=(days, 1)))
    close, noise = pd.DataFrame(np.exp(steps.cumsum(axis=0))), pd.DataFrame(random.normal(size=(days, count)))
    signals = {
        "fresh noise": noise,
        "slow noise": noise.ewm(halflife=60).mean(),
        "60-day return": close.pct_change(60),
        "price": close,
    }
    return signals, {h: (close.shift(-1 - h) / close.shift(-1) - 1).to_numpy() for h in HORIZONS}


def main(markets):
    random, passes = np.random.default_rng(0), defaultdict(list)
    for count, score in ((20, across_instruments), (1, through_time)):
        for days in (750, 2_500):
            for _ in range(markets):
                signals, returns = market(random, days, count)
                returns = {h: np.ascontiguousarray(each) for h, each in returns.items()}
                for name, signal in signals.items():
                    for scores in score(np.array(signal, order="C"), returns, 5):
                        used = np.isfinite(scores.ic)
                        t = [t_statistic(each[used], scores.horizon) for each in (scores.ic, scores.spread)]
                        passes[count, days, name, scores.horizon].append(np.abs(t) > 1.96)
    rows = [
        (*key, *("{:.1%}, {:.1%}".format(*np.mean(passes[*key, h], axis=0)) for h in HORIZONS))
        for key in dict.fromkeys(key[:3] for key in passes)
    ]
    print_table(("Instruments", "Days", "Signal", *(f"{h} bars: IC, spread" for h in HORIZONS)), rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000)
