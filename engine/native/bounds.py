"""Makes compiled plugins check every index, or refuses them.

numba's `boundscheck` option covers only the subscripts that a function itself writes. It leaves out numba's
versions of NumPy's functions, `.flat`, the length of a mask and the shape of an `out` argument. Those get
their checks here. Whatever has no bounds to check, such as a raw address, is refused.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from numba.core import cgutils, types
from numba.core.cpu import CPUTargetOptions
from numba.core.extending import _Intrinsic
from numba.np import arrayobj, npyimpl
from numba.np.ufunc.gufunc import GUFunc
from numpy.lib.stride_tricks import as_strided

from fxsim.engine.base.ownership import is_fxsims, is_in

_finalize_options = CPUTargetOptions.finalize
_flat_class = arrayobj.make_array_flat_cls
_ufunc_kernel = npyimpl.numpy_ufunc_kernel


@contextmanager
def every_index_checked() -> Iterator[None]:
    """Check the indices of all that is compiled in this block.

    The caller holds numba's compiler lock, so other users of numba in the process are not affected.
    """
    with (
        patch.object(CPUTargetOptions, "finalize", _finalize_with_checks),
        patch.object(arrayobj, "make_array_flat_cls", _checked_flat_class),
        patch.object(arrayobj, "FancyIndexer", _CheckedIndexer),
        patch.object(npyimpl, "numpy_ufunc_kernel", _checked_ufunc_kernel),
    ):
        yield


def has_no_bounds(kind: Any) -> bool:
    """Whether a value of this numba type can reach memory in a way that cannot be checked."""
    if isinstance(kind, types.Function):
        function = kind.typing_key
        if isinstance(function, _Intrinsic):
            return not (is_fxsims(function.__module__) or is_in(function.__module__, "numba"))
        return function is as_strided or isinstance(function, GUFunc)
    addresses = (types.ArrayCTypes, types.CPointer, types.RawPointer)
    compiled_elsewhere = (types.ClassType, types.ClassInstanceType)  # a jitclass
    return isinstance(kind, addresses + compiled_elsewhere)


def _finalize_with_checks(self: Any, flags: Any, options: Any) -> None:
    _finalize_options(self, flags, options)
    flags.boundscheck = True


def _checked_flat_class(kind: Any) -> Any:
    class Flat(_flat_class(kind)):  # type: ignore[misc]
        def getitem(self, context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
            index = _flat_index(context, builder, array, index)
            return super().getitem(context, builder, array_type, array, index)

        def setitem(
            self, context: Any, builder: Any, array_type: Any, array: Any, index: Any, value: Any
        ) -> None:
            index = _flat_index(context, builder, array, index)
            super().setitem(context, builder, array_type, array, index, value)

    return Flat


def _flat_index(context: Any, builder: Any, array: Any, index: Any) -> Any:
    """Check an index of `.flat`, after counting a negative one from the end."""
    size = array.nitems
    index = builder.select(cgutils.is_neg_int(builder, index), builder.add(index, size), index)
    cgutils.do_boundscheck(context, builder, index, size)
    return index


class _CheckedIndexer(arrayobj.FancyIndexer):  # type: ignore[misc]
    def prepare(self) -> None:
        super().prepare()
        for indexer, length in zip(self.indexers, self.shapes, strict=True):
            if isinstance(indexer, arrayobj.BooleanArrayIndexer):
                differs = self.builder.icmp_signed("!=", indexer.size, length)
                _raise_if(self.context, self.builder, differs, IndexError, "the mask has another length")


def _checked_ufunc_kernel(
    context: Any, builder: Any, signature: Any, args: Any, ufunc: Any, kernel: Any
) -> Any:
    """Check that each input broadcasts to each given output, as in `a += b`."""
    shapes = [_shape(context, builder, kind, value) for kind, value in zip(signature.args, args, strict=True)]
    for output in shapes[ufunc.nin :]:
        for given in shapes[: ufunc.nin]:
            for length, wanted in zip(reversed(given), reversed(output), strict=False):
                differs = builder.icmp_signed("!=", length, wanted)
                differs = builder.and_(differs, builder.icmp_signed("!=", length, length.type(1)))
                _raise_if(context, builder, differs, ValueError, "the shapes do not broadcast")
    return _ufunc_kernel(context, builder, signature, args, ufunc, kernel)


def _shape(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    if not isinstance(kind, types.Array):
        return []
    return list(cgutils.unpack_tuple(builder, context.make_array(kind)(context, builder, value).shape))


def _raise_if(context: Any, builder: Any, condition: Any, error: type[Exception], message: str) -> None:
    with cgutils.if_unlikely(builder, condition):
        context.call_conv.return_user_exc(builder, error, (message,))
