"""What a symbol's name says about it."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from fxsim.engine.base.errors import DataError


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FIAT = _words(
    "AED ARS AUD BGN BHD BRL CAD CHF CLP CNH CNY COP CYP CZK DKK EEK EGP EUR GBP HKD HRK HUF IDR ILS INR "
    "ISK JPY KES KRW KWD KZT LTL LVL MAD MTL MXN MYR NGN NOK NZD OMR PEN PHP PKR PLN QAR ROL RON RSD RUB "
    "SAR SEK SGD SIT SKK THB TRL TRY TWD UAH USD VND ZAR"
)
_METALS = _words("XAG XAU XPD XPT")
_STABLECOINS = _words("BUSD DAI FDUSD TUSD USDC USDT")
_COINS = _STABLECOINS | _words(
    "AAVE ADA ALGO APT ARB ATOM AVAX BCH BNB BTC DASH DOGE DOT EOS ETC ETH FIL HBAR ICP LINK LTC MATIC "
    "NEAR PEPE SHIB SOL SUI TON TRX UNI XBT XLM XMR XRP XTZ ZEC"
)
_BASES = _FIAT | _METALS | _COINS
_QUOTES = sorted(_FIAT | _STABLECOINS | {"BNB", "BTC", "ETH", "XBT"}, key=lambda code: (-len(code), code))


def is_fiat(code: str) -> bool:
    return code.upper() in _FIAT


def is_money(code: str) -> bool:
    return is_fiat(code) or code.upper() in _STABLECOINS


def is_fx(symbol: str) -> bool:
    """A pair of currencies, or a precious metal in a currency."""
    pair = split_pair(symbol)
    return pair is not None and pair[0] in _FIAT | _METALS and pair[1] in _FIAT


def is_crypto(symbol: str) -> bool:
    pair = split_pair(symbol)
    return pair is not None and not _COINS.isdisjoint(pair)


def refuse_two_spellings(label: str, symbols: Iterable[str], remedy: str) -> None:
    """One instrument would become two, each with a part of its history."""
    seen: dict[str, str] = {}
    for symbol in sorted(symbols):
        first = seen.setdefault(unicodedata.normalize("NFKC", symbol).casefold().rstrip("."), symbol)
        if first != symbol:
            raise DataError(
                f"{label} has both '{first}' and '{symbol}'. Spell them alike or, if they are two "
                f"instruments, {remedy}."
            )


@lru_cache(maxsize=16_384)
def split_pair(symbol: str) -> tuple[str, str] | None:
    """Base and quote of EURUSD, EUR/USD, BTC-USD, BTCUSDT or fxcm_usdjpy_1m; None for SPY."""
    name = symbol.upper()
    words = re.findall(r"[A-Z]+", name)
    if len(words) == 2 and name.endswith("=X") and words[0] in _FIAT:
        return "USD", words[0]  # Yahoo's JPY=X
    # Any coin may be written ABC-USD or ABCUSDT; elsewhere the base must be a known code.
    if whole := re.fullmatch(r"([A-Z0-9]{2,12})(?:[/-](USD|BTC|ETH)|[/_-]?(USD[TC]))(?::\w+)?", name):
        return whole[1], whole[2] or whole[3]
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word in _BASES and following in _QUOTES and word != following:
            return word, following
        if pair := _split_joined(word):
            return pair
    return None


def _split_joined(word: str) -> tuple[str, str] | None:
    """Brokers add endings, as in EURUSDm and EURUSDDaily."""
    for base in (word[:3], word[:4], word[:5]):
        if base in _BASES and (quote := next(filter(word[len(base) :].startswith, _QUOTES), None)):
            return base, quote
    return None
