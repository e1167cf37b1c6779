"""What became of each sleeve's orders."""

from collections import defaultdict

from fxsim.engine.loop.codes import ORDER_ACTIONS, ORDER_KINDS
from fxsim.reporting.ledger import Ledger
from fxsim.reporting.page import PageTable
from fxsim.reporting.text import Column, whole


def order_table(ledger: Ledger) -> PageTable | None:
    """A row for each sleeve that gave orders. A folder from fxsim 0.1.0 has only their triggers."""
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for name, key in (("orders", "action"), ("triggers", "kind")):
        if ledger.has(name):
            counted = ledger.scan(name).group_by("sleeve", key).len().collect(engine="streaming")
            for sleeve, what, count in counted.rows():
                counts[sleeve][what] = count
    keys = [key for key in (*ORDER_ACTIONS, *ORDER_KINDS) if any(key in each for each in counts.values())]
    if not keys:
        return None
    rows = [{"sleeve": sleeve, **dict.fromkeys(keys, 0), **counts[sleeve]} for sleeve in sorted(counts)]
    columns = [Column(key, key.replace("_", " ").capitalize(), whole) for key in keys]
    note = "Each kind of order or exit is counted when it triggers."
    if not ledger.has("orders"):
        note += " Placing, amending and cancelling were not recorded."
    return PageTable("orders", "Orders", [Column("sleeve", "Sleeve"), *columns], rows, note)
