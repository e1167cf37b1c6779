"""The small numbers that stand for names inside the loop."""

# How often a sleeve rebalances or a policy decides.
SCHEDULES = ("change", "bar", "day", "week", "month", "quarter", "month_end")
ON_CHANGE, EACH_BAR, EACH_DAY, EACH_WEEK, EACH_MONTH, EACH_QUARTER, MONTH_END = range(7)

# Where the loop is within an instant. IN_RANGE is the inside of the bars that have just closed, and
# AT_DECISION is where quantities are fixed without being traded.
AT_OPEN, IN_RANGE, AT_CLOSE, BEFORE_DECISIONS, AFTER_DECISIONS, AT_SAME_CLOSE, AT_DECISION = range(7)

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
    NO_BORROW_FEE,
) = range(11)

FLOWS = ("swap", "funding", "dividends", "borrow", "interest")
SWAP_FLOW, FUNDING_FLOW, DIVIDEND_FLOW, BORROW_FLOW, INTEREST_FLOW = range(5)

# Journals store the codes of the names below, so a new name goes at the end.
REFUSALS = (
    *("margin", "cash", "below one lot", "delisted", "too many open orders", "expired"),
    *("exit on the wrong side", "order not open", "nothing to reduce", "price not positive"),
)
NO_MARGIN, NO_CASH, BELOW_LOT, DELISTED, TOO_MANY_ORDERS, EXPIRED = range(6)
WRONG_SIDE, NOT_OPEN, NOTHING_TO_REDUCE, PRICE_NOT_POSITIVE = range(6, 10)

ORDER_KINDS = ("market", "limit", "stop", "stop_loss", "take_profit", "trailing_stop", "close", "protection")
MARKET, LIMIT, STOP, STOP_LOSS, TAKE_PROFIT, TRAILING_STOP, AT_THE_CLOSE, PROTECTION = range(8)

ORDER_ACTIONS = ("placed", "amended", "cancelled")
PLACED, AMENDED, CANCELLED = range(3)

CLOSING_REASONS = ("delisted", "dead", "revised")
BY_DELISTING, BY_SILENCE, BY_REVISION = range(3)

SIDES = ("long", "short", "")
LONG, SHORT, NO_SIDE = range(3)

# Why a round trip ended. An order's kind `k` is `BY_ORDER + k`.
EXIT_REASONS = (
    "open",
    "target",
    "policy",
    "close_out",
    "halt",
    "ruin",
    "split",
    "delisted",
    "dead",
    *ORDER_KINDS,
)
STILL_OPEN, BY_TARGET, BY_POLICY, BY_CLOSE_OUT, BY_HALT, BY_RUIN, BY_SPLIT, AS_DELISTED, AS_DEAD, BY_ORDER = (
    range(10)
)

LIMITS = ("max_drawdown", "max_exposure")
DRAWDOWN_LIMIT, EXPOSURE_LIMIT = range(2)
