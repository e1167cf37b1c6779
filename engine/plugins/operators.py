"""Python's operators and NumPy's functions on features, each passed on under NumPy's name for it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from fxsim.engine.kernels.elementwise import OPERATIONS

Made = TypeVar("Made")

_SYNONYMS = {"logical_and": "bitwise_and", "logical_or": "bitwise_or", "logical_not": "invert"}


def _binary(name: str, reflected: bool = False) -> Callable[["Operators[Made]", Any], Made]:
    return lambda self, other: self._apply(name, *((other, self) if reflected else (self, other)))


def _unary(name: str) -> Callable[["Operators[Made]"], Made]:
    return lambda self: self._apply(name, self)


class Operators(Generic[Made]):
    def _apply(self, name: str, *operands: Any) -> Made:
        """The operation's result, or NotImplemented for operands of another kind."""
        raise NotImplementedError

    if TYPE_CHECKING:  # mypy cannot see through `_binary`

        def __add__(self, other: Any) -> Made: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
        __pow__ = __rpow__ = __and__ = __rand__ = __or__ = __ror__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __add__

        def __neg__(self) -> Made: ...

        __abs__ = __invert__ = __neg__
    else:
        __add__, __radd__ = _binary("add"), _binary("add", True)
        __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
        __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
        __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
        __pow__, __rpow__ = _binary("power"), _binary("power", True)
        __and__, __rand__ = _binary("bitwise_and"), _binary("bitwise_and", True)
        __or__, __ror__ = _binary("bitwise_or"), _binary("bitwise_or", True)
        __lt__, __le__ = _binary("less"), _binary("less_equal")
        __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
        __neg__, __abs__, __invert__ = _unary("negative"), _unary("absolute"), _unary("invert")

    def __eq__(self, other: object) -> Any:
        return NotImplemented if isinstance(other, str) else self._apply("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return NotImplemented if isinstance(other, str) else self._apply("not_equal", self, other)

    __hash__ = object.__hash__

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        name = _SYNONYMS.get(function.__name__, function.__name__)
        if method != "__call__" or options or name not in OPERATIONS:
            raise TypeError(
                f"np.{function.__name__} does not take a feature. These do: np.abs, np.sign, np.sqrt, np.log, "
                "np.exp, np.tanh, np.minimum and np.maximum."
            )
        return self._apply(name, *operands)
