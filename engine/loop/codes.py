"""The small numbers that stand for names inside the loop."""

# How often a sleeve rebalances or a policy decides.
SCHEDULES = ("change", "bar", "day", "week", "month", "quarter", "month_end")
ON_CHANGE, EACH_BAR, EACH_DAY, EACH_WEEK, EACH_MONTH, EACH_QUARTER, MONTH_END = range(7)

# Which prices are on offer. IN_RANGE is the inside of the bars that have just closed.
AT_OPEN, AT_CLOSE, AT_SAME_CLOSE, IN_RANGE = range(4)

# Market events, in the order in which those of one instant apply.
SERIES, ROLL, FUNDING, SPLIT, DIVIDEND, DELISTING, DAY_END = range(7)

# Why the loop cannot go on.
(
    RUNNING,
    RUINED,
    PLUGIN_FAILED,
    BAD_TARGET,
    BAD_ALLOCATION,
    BAD_COST,
    NO_CONVERSION,
    NO_SWAP_RATE,
    NO_CASH_RATE,
    BAD_DIVIDEND,
) = range(10)

FLOWS = ("swap", "funding", "dividends", "borrow", "interest")
SWAP_FLOW, FUNDING_FLOW, DIVIDEND_FLOW, BORROW_FLOW, INTEREST_FLOW = range(5)

REFUSALS = ("margin", "cash", "below one lot", "delisted", "too many open orders", "expired")
NO_MARGIN, NO_CASH, BELOW_LOT, DELISTED, TOO_MANY_ORDERS, EXPIRED = range(6)

ORDER_KINDS = ("market", "limit", "stop", "stop_loss", "take_profit", "trailing_stop")
MARKET, LIMIT, STOP, STOP_LOSS, TAKE_PROFIT, TRAILING_STOP = range(6)

LIMITS = ("max_drawdown", "max_exposure")
DRAWDOWN_LIMIT, EXPOSURE_LIMIT = range(2)
