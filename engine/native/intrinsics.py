"""What compiled code can do that Python has no words for: calls by address, and hints to the processor."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fxsim.engine.native.unchecked import WORD


def _struct_at(typing: Any, address: Any, kind: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return kind.instance_type(types.int64, kind), build


def _invoke(typing: Any, entry_point: Any, first: Any, second: Any) -> Any:
    """By numba's own calling convention, which spares the C wrapper and returns a status."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = [value if value.type == WORD else builder.ptrtoint(value, WORD) for value in args[1:]]
        kind = context.call_conv.get_function_type(types.none, (types.int64, types.int64))
        with builder.goto_entry_block():
            ignored = builder.alloca(WORD)  # takes the result or the exception
        outputs = [builder.bitcast(ignored, pointer) for pointer in kind.args[:2]]
        status = builder.call(builder.inttoptr(args[0], kind.as_pointer()), [*outputs, *words])
        return builder.icmp_signed("==", status, status.type(0))

    return types.boolean(types.int64, first, second), build


def _call_python(typing: Any, function: Any, arguments: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        result = python.call(*(builder.inttoptr(value, python.pyobj) for value in args))
        return builder.icmp_unsigned("==", result, python.borrow_none())

    return types.boolean(types.int64, types.int64), build


def _interrupted(typing: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        status = ir.IntType(32)
        check = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(status, []), "PyErr_CheckSignals"
        )
        return builder.icmp_signed("!=", builder.call(check, []), status(0))

    return types.boolean(), build


def _expecting(usual: bool) -> Any:
    def expect(typing: Any, condition: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            holds = context.cast(builder, args[0], condition, types.boolean)
            kind = ir.FunctionType(holds.type, [holds.type] * 2)
            hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
            return builder.call(hint, [holds, holds.type(int(usual))])

        return types.boolean(condition), build

    return intrinsic(expect)


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [builder.bitcast(item, cgutils.voidptr_t), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.none(array, types.int64), build


def rarely(condition: object) -> bool:
    """The condition, with a hint to lay out what depends on it away from the usual path."""
    return bool(condition)


def likely(condition: object) -> bool:
    """The condition, with a hint that it usually holds."""
    return bool(condition)


COMPILED_FORMS = {rarely: _expecting(False), likely: _expecting(True)}

struct_at: Any = intrinsic(_struct_at)  # (address, struct type): that struct
invoke: Any = intrinsic(_invoke)  # (a unit's address, two structs or addresses): whether it did not raise
run_stage: Any = invoke  # the same, for a stage of the loop, whose result nobody reads
call_python: Any = intrinsic(_call_python)  # (ids of a function and a tuple): whether it returned None
prefetch: Any = intrinsic(_prefetch)  # (array, any index, even past its end): a hint to cache that item
interrupted: Any = intrinsic(_interrupted)  # (): whether a signal handler raised; needs the GIL
