"""What compiled code can do that Python has no words for: calls by address, and hints to the processor."""

import signal
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fxsim.engine.native.mode import CHECKED
from fxsim.engine.native.unchecked import WORD

_TWO_WORDS = (types.int64, types.int64)
_INT = ir.IntType(32)


def _as_words(builder: Any, values: Any) -> list[Any]:
    return [value if value.type == WORD else builder.ptrtoint(value, WORD) for value in values]


def _call_c(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _struct_at(typing: Any, address: Any, kind: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return kind.instance_type(types.int64, kind), build


def _invoke(typing: Any, entry_point: Any, first: Any, second: Any) -> Any:
    """Call an entry point by numba's own convention, which spares the C wrapper and returns a status."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = _as_words(builder, args[1:])
        kind = context.call_conv.get_function_type(types.none, _TWO_WORDS)
        with builder.goto_entry_block():
            ignored = builder.alloca(WORD)  # takes the result or the exception
        outputs = [builder.bitcast(ignored, pointer) for pointer in kind.args[:2]]
        status = builder.call(builder.inttoptr(args[0], kind.as_pointer()), [*outputs, *words])
        return builder.icmp_signed("==", status, status.type(0))

    return types.boolean(types.int64, first, second), build


def _invoke_or_raise(typing: Any, entry_point: Any, first: Any, second: Any) -> Any:
    """Call an entry point, and raise what it raises."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention = context.call_conv
        callee = builder.inttoptr(args[0], convention.get_function_type(types.none, _TWO_WORDS).as_pointer())
        words = _as_words(builder, args[1:])
        status, _ = convention.call_function(builder, callee, types.none, _TWO_WORDS, words)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.int64, first, second), build


def _raise_pending(typing: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pending = context.get_python_api(builder).err_occurred()
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, pending)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(), build


def _call_python(typing: Any, function: Any, arguments: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        result = python.call(*(builder.inttoptr(value, python.pyobj) for value in args))
        return builder.icmp_unsigned("==", result, python.borrow_none())

    return types.boolean(types.int64, types.int64), build


def _interrupted(typing: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.icmp_signed("!=", _call_c(builder, "PyErr_CheckSignals", _INT), _INT(0))

    return types.boolean(), build


def _pass_on_ctrl_c(typing: Any) -> Any:
    """Tell Python of a Ctrl-C, and leave the next to the system. Both calls are safe in a signal handler."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = _INT(int(signal.SIGINT))
        _call_c(builder, "PyOS_setsig", WORD, number, WORD(int(signal.SIG_DFL)))
        _call_c(builder, "PyErr_SetInterruptEx", _INT, number)
        return context.get_dummy_value()

    return types.none(), build


def _expecting(usual: bool) -> Any:
    def expect(typing: Any, condition: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            holds = context.cast(builder, args[0], condition, types.boolean)
            return _call_c(builder, "llvm.expect.i1", holds.type, holds, holds.type(int(usual)))

        return types.boolean(condition), build

    return intrinsic(expect)


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        address = builder.bitcast(item, cgutils.voidptr_t)
        _call_c(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))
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
invoke: Any = intrinsic(
    _invoke
)  # (an entry point's address, two structs or addresses): whether it did not raise
# The same for a stage of the loop, with no result. Only in the checked mode can a stage raise.
run_stage: Any = intrinsic(_invoke_or_raise) if CHECKED else invoke
raise_pending: Any = intrinsic(
    _raise_pending
)  # (): raise the exception that Python has set, if any; needs the GIL
pass_on_ctrl_c: Any = intrinsic(_pass_on_ctrl_c)  # (): the body of a handler of SIGINT
call_python: Any = intrinsic(_call_python)  # (ids of a function and a tuple): whether it returned None
prefetch: Any = intrinsic(_prefetch)  # (array, any index, even past its end): a hint to cache that item
interrupted: Any = intrinsic(_interrupted)  # (): whether a signal handler raised; needs the GIL
