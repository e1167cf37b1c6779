"""Arrays and ranges for the engine's own code, without the generality that costs numba's a few instructions.

An index is never negative and a range never overflows. Loads and stores also tell LLVM what they cannot
overlap, so that it need not read every number again after each store. In the checked mode they
tell it nothing, and an index that is negative or too large raises.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl, lower_builtin
from numba.extending import intrinsic, models, register_model

from fxsim.engine.native.mode import CHECKED

WORD = ir.IntType(64)


class LeanArray(types.Array):  # type: ignore[misc]
    """An array of the engine's. `single` flags the dimensions of length one, where the only index is 0."""

    def __init__(self, dtype: Any, single: tuple[bool, ...], readonly: bool) -> None:
        self.single = single
        super().__init__(dtype, len(single), "C", readonly, name=f"lean({dtype}, {single}, {readonly})")

    @property
    def key(self) -> Any:
        return *super().key, self.single


class Counter(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("counter", types.int64)


register_model(LeanArray)(models.ArrayModel)


@register_model(Counter)
class _CounterModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        members = [
            ("next", types.EphemeralPointer(types.int64)),
            ("stop", types.int64),
            ("step", types.int64),
        ]
        super().__init__(manager, kind, members)


def apart(builder: Any, access: Any, region: str | None) -> Any:
    """Mark a load or store as one that overlaps only those of the same region. None may overlap anything."""
    if region is None or CHECKED:
        return access
    module = builder.module
    kind = module.add_metadata([region, module.add_metadata(["fxsim"]), WORD(0)])
    access.set_metadata("tbaa", module.add_metadata([kind, kind, WORD(0)]))
    return access


def load(context: Any, builder: Any, kind: Any, address: Any, region: str | None) -> Any:
    value = apart(builder, builder.load(address), region)
    if (
        isinstance(kind, types.Boolean) and not CHECKED
    ):  # known to be 0 or 1, flags can be combined as they are
        value.set_metadata("range", builder.module.add_metadata([value.type(0), value.type(2)]))
        return builder.trunc(value, ir.IntType(1))
    return context.data_model_manager[kind].from_data(builder, value)


def store(context: Any, builder: Any, kind: Any, address: Any, value: Any, region: str | None) -> None:
    apart(builder, builder.store(context.data_model_manager[kind].as_data(builder, value), address), region)


def _item_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, index_type = signature.args[:2]
    model = context.data_model_manager[kind]
    shape = model.get(builder, args[0], "shape")
    several = isinstance(index_type, types.BaseTuple)
    indices = (
        zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
        if several
        else [(args[1], index_type)]
    )
    offset = WORD(0)
    for dimension, (index, given) in enumerate(indices):
        length = builder.extract_value(shape, dimension)
        position = context.cast(builder, index, given, types.int64)
        if CHECKED:
            cgutils.do_boundscheck(context, builder, position, length)
        if not kind.single[dimension]:
            offset = builder.add(builder.mul(offset, length), position)
    return builder.gep(model.get(builder, args[0], "data"), [offset], inbounds=True)


def _is_item(signature: Any) -> bool:
    kind, index = signature.args[:2]
    indices = index if isinstance(index, types.BaseTuple) else [index]
    return len(indices) == kind.ndim and all(isinstance(each, types.Integer) for each in indices)


def _as_ordinary(context: Any, builder: Any, function: Any, signature: Any, args: Any) -> Any:
    ordinary = signature.args[0].copy()
    return context.get_function(function, signature.return_type(ordinary, *signature.args[1:]))(builder, args)


def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    item = signature.args[0].dtype
    if not _is_item(signature):
        return _as_ordinary(context, builder, operator.getitem, signature, args)
    address = _item_address(context, builder, signature, args)
    return address if isinstance(item, types.Record) else load(context, builder, item, address, _region(item))


def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    item = signature.args[0].dtype
    if not _is_item(signature) or isinstance(item, types.Record):
        return _as_ordinary(context, builder, operator.setitem, signature, args)
    value = context.cast(builder, args[2], signature.args[2], item)
    store(context, builder, item, _item_address(context, builder, signature, args), value, _region(item))
    return context.get_dummy_value()


def _region(item: Any) -> str:
    return f"array of {item}"  # two fields may be one array, but never with different types


for _index in (types.Integer, types.BaseTuple):
    lower_builtin(operator.getitem, LeanArray, _index)(_get_item)
    lower_builtin(operator.setitem, LeanArray, _index, types.Any)(_set_item)


@lower_builtin("iternext", Counter)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _count(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    counter = context.make_helper(builder, signature.args[0], args[0])
    index = builder.load(counter.next)
    before, after = (builder.icmp_signed(order, index, counter.stop) for order in "<>")
    result.set_valid(builder.select(builder.icmp_signed(">", counter.step, WORD(0)), before, after))
    result.yield_(index)
    builder.store(builder.add(index, counter.step, flags=["nsw"]), counter.next)


def _range(typing: Any, *limits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, args[0]), limits, strict=True)
        words = [context.cast(builder, value, kind, types.int64) for value, kind in given]
        start, stop, step = [*words, WORD(1)][:3] if len(words) > 1 else (WORD(0), words[0], WORD(1))
        counter = context.make_helper(builder, Counter())
        counter.next = cgutils.alloca_once_value(builder, start)
        counter.stop = stop
        counter.step = step
        return counter._getvalue()

    return Counter()(types.StarArgTuple.from_types(limits)), build


lean_range: Any = intrinsic(_range)
