"""Minor units of currencies, such as the pence in which London quotes its shares."""

import re

# Bloomberg and Yahoo mark any currency's minor unit with a last letter in lower case, so GBp is not GBP.
_MARKED = re.compile(r"[A-Z]{2}[a-z]")
_OWN_CODES = {
    "AUD": "AUC",
    "CAD": "CAC CAX",
    "EUR": "EUC EUX",
    "GBP": "GBX",
    "ILS": "ILA ILX",
    "KWD": "KWF",
    "MYR": "MYX",
    "NZD": "NZC",
    "USD": "USC USX",
    "ZAR": "ZAC ZAX",
}
_MAJOR = {code: currency for currency, codes in _OWN_CODES.items() for code in codes.split()}
_IN_THOUSANDTHS = {"BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"}


def currency_code(text: str) -> str:
    """The code in capitals, unless its letter case is what marks a minor unit."""
    return text if _MARKED.fullmatch(text) and text.upper() not in _MAJOR else text.upper()


def major_unit(code: str) -> tuple[str, int]:
    """The currency that a code is a unit of, and how many of that unit make one: GBP and 100 for GBX."""
    currency = _MAJOR.get(code, code.upper())
    return currency, 1 if currency == code else 1000 if currency in _IN_THOUSANDTHS else 100
