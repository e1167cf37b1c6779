"""The operations that expressions apply to each instrument's values. NaN in an operand gives NaN."""

import math

from fxsim.engine.base.arrays import F64

# NumPy's names, in the order of the codes below.
OPERATIONS = (
    *("add", "subtract", "multiply", "divide", "where"),
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
    *("bitwise_and", "bitwise_or", "invert", "minimum", "maximum", "power"),
    *("negative", "absolute", "sign", "sqrt", "log", "exp", "tanh"),
)
ADD, SUBTRACT, MULTIPLY, DIVIDE, WHERE = range(5)
LESS, LESS_EQUAL, GREATER, GREATER_EQUAL, EQUAL, NOT_EQUAL = range(5, 11)
AND, OR, NOT, MINIMUM, MAXIMUM, POWER = range(11, 17)
NEGATIVE, ABSOLUTE, SIGN, SQRT, LOG, EXP, TANH = range(17, 24)

LARGEST_EXPONENT = 709.0  # of e, in a float


def apply(code: int, first: F64, second: F64, third: F64, out: F64) -> None:
    """The commonest operations have loops of their own, which vectorise."""
    if code == ADD:
        for i in range(len(out)):
            out[i] = first[i] + second[i]
    elif code == SUBTRACT:
        for i in range(len(out)):
            out[i] = first[i] - second[i]
    elif code == MULTIPLY:
        for i in range(len(out)):
            out[i] = first[i] * second[i]
    elif code == DIVIDE:
        for i in range(len(out)):
            out[i] = first[i] / (second[i] if second[i] != 0.0 else math.nan)
    elif code == WHERE:
        for i in range(len(out)):
            condition, then, otherwise = first[i], second[i], third[i]
            out[i] = math.nan if math.isnan(condition) else then if condition != 0.0 else otherwise
    elif code <= NOT:
        for i in range(len(out)):
            a, b = first[i], second[i]
            out[i] = math.nan if math.isnan(a) | math.isnan(b) else 1.0 if _holds(code, a, b) else 0.0
    else:
        for i in range(len(out)):
            a, b = first[i], second[i]
            out[i] = math.nan if math.isnan(a) | math.isnan(b) else _function(code, a, b)


def _holds(code: int, a: float, b: float) -> bool:
    if code >= AND:
        return (a != 0.0) & (b != 0.0) if code == AND else (a != 0.0) | (b != 0.0) if code == OR else a == 0.0
    if_less = (code == LESS) | (code == LESS_EQUAL) | (code == NOT_EQUAL)
    if_equal = (code == LESS_EQUAL) | (code == GREATER_EQUAL) | (code == EQUAL)
    if_greater = (code == GREATER) | (code == GREATER_EQUAL) | (code == NOT_EQUAL)
    return (if_less & (a < b)) | (if_equal & (a == b)) | (if_greater & (a > b))


def _function(code: int, a: float, b: float) -> float:
    """NaN outside the function's domain."""
    if code == MINIMUM:
        return min(a, b)
    if code == MAXIMUM:
        return max(a, b)
    if code == NEGATIVE:
        return -a
    if code == ABSOLUTE:
        return abs(a)
    if code == SIGN:
        return 1.0 if a > 0.0 else -1.0 if a < 0.0 else 0.0
    if code == SQRT:
        return math.sqrt(a) if a >= 0.0 else math.nan
    if code == LOG:
        return math.log(a) if a > 0.0 else math.nan
    if code == EXP:
        return math.exp(a) if a <= LARGEST_EXPONENT else math.nan
    if code == TANH:
        return math.tanh(a)
    if b == 2.0:
        return a * a
    if a == 0.0:
        return 0.0 if b > 0.0 else 1.0 if b == 0.0 else math.nan
    is_real = a > 0.0 or b % 1.0 == 0.0
    return math.pow(a, b) if is_real and b * math.log(abs(a)) <= LARGEST_EXPONENT else math.nan
