"""Named numbers and arrays that Python and compiled code share through one pointer."""

import ctypes
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Self, cast, dataclass_transform, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.annotations import dtype_of
from fxsim.engine.native import arena
from fxsim.engine.native.layout import Field, Kind, Layout

_NUMBERS: dict[type, np.dtype[Any]] = {bool: np.dtype(bool), int: np.dtype("i8"), float: np.dtype("f8")}
_word_at, _HEADER = ctypes.c_int64.from_address, object.__basicsize__
_VIEWS = {"b": ("_b", 8), "i": ("_i", 1), "f": ("_f", 1)}  # a table seen as each kind, and its items a word


class Shared:
    """The memory behind both kinds of struct. Compiled code never counts references, so this keeps them."""

    _layout: ClassVar[Layout]
    _words: NDArray[np.int64]
    _address: int
    _saved: ClassVar[bool] = True  # false where the contents mean nothing in another process

    def _allocate(self, values: dict[str, Any]) -> None:
        layout, pack = self._layout, arena.current.get()
        own = self._live_in(
            pack.take(layout.words) if pack else np.zeros(layout.words + 1, np.int64), {"_kept": {}}
        )
        for name, (bind, field, at) in _binders(layout).items():
            bind(own, field, at, pack.adopt(values[name]) if pack and bind is _bind_array else values[name])

    def _live_in(self, words: NDArray[np.int64], own: dict[str, Any]) -> dict[str, Any]:
        # An object's own dict shares its keys with its class, which slows each lookup once `vars` has seen it.
        object.__setattr__(self, "__dict__", own)
        memory = words.data.cast("B")
        own["_words"], own["_address"] = words, address_of(words)
        own["_i"], own["_f"], own["_b"] = memory.cast("q"), memory.cast("d"), memory.cast("?")
        return own

    def _twin(self) -> Self:
        """A struct with numbers of its own, which points at the same arrays."""
        twin = object.__new__(type(self))
        twin._live_in(self._words.copy(), vars(self) | {"_kept": dict(vars(self)["_kept"])})
        return twin

    def _cell(self, name: str, writable: bool = False) -> NDArray[Any]:
        """A 0-D array over one of this struct's numbers, through which a context can show it."""
        dtype = self._layout.by_name[name].item
        cell = np.ndarray((), dtype, self._words, 8 * self._layout.offsets[name])
        cell.flags.writeable = writable
        return cell

    def _rebind(self, name: str, value: Any) -> None:
        """Point a field elsewhere. Never while compiled code that reads this struct is running."""
        bind, field, at = _binders(self._layout)[name]
        bind(vars(self), field, at, value)


@dataclass_transform(kw_only_default=True)
class Struct(Shared):
    """Fields come from the annotations, so a class has one layout and code that takes it compiles once."""

    _defaults: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        annotations = cls.__annotations__
        cls._layout = Layout(
            cls.__name__, tuple(_annotated(name, kind) for name, kind in annotations.items())
        )
        cls._defaults = {name: vars(cls)[name] for name in annotations if name in vars(cls)}
        for name, access in _properties(cls._layout).items():
            setattr(cls, name, access)

    def __init__(self, **values: Any) -> None:
        self._allocate(self._defaults | values)


class Context(Shared):
    """What a plugin is handed. Fields come from the values, and a read-only array stays read-only."""

    @classmethod
    def of(cls, values: dict[str, Any], lone: bool = False, fixed: Collection[str] = ("n",)) -> Self:
        """Numbers named in `fixed` are read-only. `lone`, for one instrument, compiles in each 1 that cannot change."""
        lone = lone or ("n" in fixed and values["n"] == 1)
        fields = tuple([_inferred(name, value, name in fixed, lone) for name, value in values.items()])
        context: Self = object.__new__(_context_class(cast(Any, cls), fields))
        context._allocate(values)
        return context

    def _refill(self, values: dict[str, Any], lone: bool, fixed: Collection[str]) -> bool:
        """Take new values for all fields, if `of` would have given them this same layout."""
        for name, (bind, field, at) in _binders(self._layout).items():
            value = values[name]
            if value is None or _inferred(name, value, name in fixed, lone) != field:
                return False
            bind(vars(self), field, at, value)
        return True

    def __setattr__(self, name: str, value: Any) -> None:
        field = self._layout.by_name.get(name)
        if field is None or not field.writable:
            problem = "is not a field" if field is None else "is read-only"
            raise AttributeError(f"{type(self).__name__.lower()}.{name} {problem}")
        if field.kind is Kind.ARRAY:
            getattr(self, name)[...] = value  # compiled code holds the array's address
        else:
            super().__setattr__(name, value)


def address_of(array: NDArray[Any]) -> int:
    """An array object's first word after its header, which is several times quicker than `.ctypes`."""
    return _word_at(id(array) + _HEADER).value


def can_share(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufV" and not value.dtype.hasobject and value.flags.c_contiguous
    return type(value) in _NUMBERS or isinstance(value, str)


def walk(struct: Shared, path: str) -> Iterator[tuple[str, Shared, Field]]:
    """Each number and array worth saving under a struct, with its dotted path and its owner."""
    for field in struct._layout.fields if struct._saved else ():
        if field.kind is Kind.STRUCT:
            yield from walk(getattr(struct, field.name), f"{path}.{field.name}")
        elif field.kind is Kind.LIST:
            for index, item in enumerate(getattr(struct, field.name)):
                yield from walk(item, f"{path}.{field.name}.{index}")
        elif field.kind in (Kind.NUMBER, Kind.ARRAY):
            yield f"{path}.{field.name}", struct, field


def _annotated(name: str, kind: Any) -> Field:
    if kind in _NUMBERS:
        return Field(name, Kind.NUMBER, _NUMBERS[kind])
    if get_origin(kind) is list:
        return Field(name, Kind.LIST, get_args(kind)[0]._layout, dimensions=1, writable=False)
    if get_origin(kind) is Annotated:  # an array of records, with its dtype attached
        return Field(name, Kind.ARRAY, get_args(kind)[1], dimensions=1)
    if get_origin(kind) is None:
        return Field(name, Kind.STRUCT, kind._layout, writable=False)
    return Field(name, Kind.ARRAY, dtype_of(kind), dimensions=1)


def _inferred(name: str, value: Any, fixed: bool, lone: bool) -> Field:
    if isinstance(value, np.ndarray):
        single = lone and value.shape[-1:] == (1,)
        return _array_field(name, value.dtype, value.ndim, value.flags.writeable, single)
    if isinstance(value, Shared):
        return Field(name, Kind.STRUCT, value._layout, writable=False)
    if isinstance(value, str) or (fixed and (lone or isinstance(value, bool))):
        return Field(name, Kind.FIXED, value, writable=False)
    return Field(name, Kind.NUMBER, _NUMBERS[type(value)], writable=not fixed)


@lru_cache(maxsize=4096)
def _array_field(name: str, dtype: np.dtype[Any], dimensions: int, writable: bool, single: bool) -> Field:
    return Field(name, Kind.ARRAY if dimensions else Kind.CELL, dtype, dimensions, writable, single)


@lru_cache(maxsize=1024)
def _context_class(base: Any, fields: tuple[Field, ...]) -> Any:
    layout = Layout(base.__name__, fields)
    return type(base.__name__, (base,), {"_layout": layout, **_properties(layout)})


def _bind_number(own: dict[str, Any], field: Field, at: int, value: Any) -> None:
    view, per_word = _VIEWS[field.item.kind]
    own[view][at * per_word] = value
    if not field.writable:
        own[field.name] = value


def _bind_cell(own: dict[str, Any], field: Field, at: int, value: Any) -> None:
    own["_i"][at], own["_kept"][field.name] = address_of(value), value


def _bind_array(own: dict[str, Any], field: Field, at: int, value: Any) -> None:
    name, _, item, dimensions, _, single, _ = field
    shape, words = value.shape, own["_i"]
    fits = (value.dtype is item or value.dtype == item) and len(shape) == dimensions
    if not (fits and value.flags.c_contiguous) or (single and shape[-1] != 1):
        raise TypeError(f"{name} must stay a contiguous {dimensions}-D array of {item}")
    own[name], words[at] = value, address_of(value)
    for length in shape:
        at += 1
        words[at] = length


def _bind_struct(own: dict[str, Any], field: Field, at: int, value: Any) -> None:
    own["_i"][at], own[field.name] = value._address, value


def _bind_list(own: dict[str, Any], field: Field, at: int, value: Any) -> None:
    own["_kept"][field.name] = table = np.array([item._address for item in value], np.int64)
    own["_i"][at], own["_i"][at + 1], own[field.name] = address_of(table), len(value), value


def _bind_fixed(own: dict[str, Any], field: Field, at: int, value: Any) -> None:
    own[field.name] = value


_BINDERS = {
    Kind.NUMBER: _bind_number,
    Kind.CELL: _bind_cell,
    Kind.ARRAY: _bind_array,
    Kind.STRUCT: _bind_struct,
    Kind.LIST: _bind_list,
    Kind.FIXED: _bind_fixed,
}


@lru_cache(maxsize=4096)
def _binders(layout: Layout) -> dict[str, tuple[Callable[..., None], Field, int]]:
    return {field.name: (_BINDERS[field.kind], field, layout.offsets[field.name]) for field in layout.fields}


def _properties(layout: Layout) -> dict[str, property]:
    found = {}
    for field in layout.fields:
        if field.kind is Kind.NUMBER and field.writable:
            view, per_word = _VIEWS[field.item.kind]
            found[field.name] = _number_property(view, layout.offsets[field.name] * per_word)
        elif field.kind is Kind.CELL:
            found[field.name] = _cell_property(field.name)
    return found


def _number_property(view: str, index: int) -> property:
    def store(self: Any, value: Any) -> None:
        self.__dict__[view][index] = value

    return property(lambda self: self.__dict__[view][index], store)


def _cell_property(name: str) -> property:
    return property(lambda self: self._kept[name].item(), lambda self, value: self._kept[name].fill(value))
