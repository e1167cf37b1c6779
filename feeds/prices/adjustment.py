"""Which of a source's instruments have prices that already include splits and dividends."""

from fxsim.feeds.prices.index import SourceIndex
from fxsim.feeds.readers.row_reader import RowReader


def adjusted_and_raw(catalog: SourceIndex, stated: bool | None) -> tuple[set[str], set[str]]:
    """The symbols with prices of each kind. One whose files differ is in both."""
    adjusted, raw = set[str](), set[str]()
    for piece in catalog.pieces:
        symbols = {
            name: catalog.symbols[code]
            for name, code in zip(piece.symbols, catalog.codes(piece), strict=True)
            if code >= 0
        }
        facts = piece.reader.table.facts
        if stated is None and "raw" in facts:
            adjusted.update(symbols[name] for name in symbols.keys() & facts["adjusted"])
            raw.update(symbols[name] for name in symbols.keys() & facts["raw"])
        else:
            (adjusted if _is_adjusted(piece.reader, stated) else raw).update(symbols.values())
    return adjusted, raw


def _is_adjusted(reader: RowReader, stated: bool | None) -> bool:
    """Whether any of one file's prices are."""
    if stated is not None:
        return stated
    layout, table = reader.layout, reader.table
    # yfinance adjusts its prices exactly when it leaves out Adj Close.
    is_yfinance = table.owners is not None and {"Open", "High", "Low", "Close", "Volume"} <= set(layout.names)
    has_column = "adj_close" in layout.values or "adj_close" in layout.matrices
    return layout.format.adjusted or has_column or is_yfinance or "adjusted" in table.facts
