"""Four numbers that a kernel treats as one, in a vector register. numba would work on them one by one.

They take + - * / among themselves and with a number. Arrays are C-contiguous, and indexed as if flat.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

COUNT = 4
_VECTOR, _INT = ir.VectorType(ir.DoubleType(), COUNT), ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes()


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: int = COUNT) -> Any:
    vector = ir.VectorType(context.get_value_type(kind.dtype), count)
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    one = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float64), _INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INT, COUNT)(None))


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = builder.load(_address(context, builder, array, *values), align=4)
        return found if array.dtype == types.float64 else builder.fpext(found, _VECTOR)

    return _LANES(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, value = _address(context, builder, array, *values[:2]), values[2]
        value = value if array.dtype == types.float64 else builder.fptrunc(value, address.type.pointee)
        builder.store(value, address, align=4)

    return types.void(array, types.intp, _LANES), emit


@intrinsic
def add_to(_: Any, array: Any, at: Any, source: Any, start: Any) -> Any:
    """Add eight numbers of ``source`` to eight of ``array``, in their own precision."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        into, more = (
            _address(context, builder, array, values[0], values[1], 2 * COUNT),
            _address(context, builder, source, values[2], values[3], 2 * COUNT),
        )
        builder.store(builder.fadd(builder.load(into, align=4), builder.load(more, align=4)), into, align=4)

    return types.void(array, types.intp, source, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring an element into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), emit


def _lanewise(build: Callable[..., Any]) -> Any:
    """A function of two arguments, each lanes or a number."""

    @intrinsic
    def function(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return build(
                builder, _spread(context, builder, a, values[0]), _spread(context, builder, b, values[1])
            )

        return _LANES(a, b), emit

    return function


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v4f64"), values)

    return _LANES(_LANES), emit


maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
#: The second argument where the first is positive, and else 0.
if_positive = _lanewise(
    lambda builder, a, b: builder.select(builder.fcmp_unordered(">", a, _VECTOR(None)), b, _VECTOR(None))
)


def _define(symbol: Any, function: Any) -> None:
    overload(symbol)(lambda a, b: (lambda a, b: function(a, b)) if _LANES in (a, b) else None)


_define(operator.add, _lanewise(ir.IRBuilder.fadd))
_define(operator.sub, _lanewise(ir.IRBuilder.fsub))
_define(operator.mul, _lanewise(ir.IRBuilder.fmul))
_define(operator.truediv, _lanewise(ir.IRBuilder.fdiv))
