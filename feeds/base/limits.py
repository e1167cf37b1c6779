"""What the readers refuse, all well above real use. docs/reference/data.md lists them."""

LINE_BYTES = 1 << 20
TITLE_LINES = 200  # before the data
COLUMNS = 20_000
INSTRUMENTS = 100_000
FILES = 100_000
EXPANSION = 200  # an archive may unpack to this many times its size, or to EXPANSION_FLOOR
EXPANSION_FLOOR = 64 << 20
WORKBOOK_BYTES = 512 << 20  # unpacked; a workbook is read whole
WORKBOOK_CELLS = 20_000_000
CELLS_AT_ONCE = 8_000_000  # in a block of text, which only blank or short lines can reach
ROWS_AT_ONCE = 8_000_000  # rows that share one instant, or overlap without a break
FIRST_YEAR, LAST_YEAR = 1700, 2250
