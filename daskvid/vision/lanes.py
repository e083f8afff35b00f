"""A value that holds sixteen integers, for use in Numba kernels.

LLVM vectorises long loops by itself, but not a kernel that hops between short runs of pixels.
`Lanes` are LLVM's own portable vectors: one register with AVX2, and two with NEON. They support
``+ - & | ^``, and comparisons that give lanes of booleans. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core.datamodel import models
from numba.extending import lower_builtin, register_model, type_callable

WIDTH = 16

# Untyped, since Numba supplies the first parameter and callers leave it out.
intrinsic: Any = extending.intrinsic
_INT32 = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"Lanes(int{bits})")

    @property
    def vector(self) -> ir.VectorType:
        return ir.VectorType(ir.IntType(self.bits), WIDTH)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _define(function: Any, build: Callable[..., Any], *, compares: bool = False) -> None:
    @type_callable(function)
    def _(context: Any) -> Any:
        def result_type(a: Any, b: Any) -> Any:
            if isinstance(a, Lanes) and a == b:
                return Lanes(1) if compares else a
            return None

        return result_type

    lower_builtin(function, Lanes, Lanes)(lambda _, builder, __, args: build(builder, *args))


_define(operator.add, ir.IRBuilder.add)
_define(operator.sub, ir.IRBuilder.sub)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.xor, ir.IRBuilder.xor)
_define(operator.lt, lambda builder, a, b: builder.icmp_signed("<", a, b), compares=True)
_define(operator.eq, lambda builder, a, b: builder.icmp_signed("==", a, b), compares=True)


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(
        builder.gep(data, [index]), Lanes(array_type.dtype.bitwidth).vector.as_pointer()
    )


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return ``array.flat[index : index + WIDTH]`` of a contiguous array."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *args), align=1)

    return Lanes(array.dtype.bitwidth)(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Set ``array.flat[index : index + WIDTH]`` of a contiguous array."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.intp, Lanes(array.dtype.bitwidth)), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Return an integer in every lane."""
    lanes = Lanes(value.bitwidth)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.insert_element(lanes.vector(None), args[0], _INT32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT32, WIDTH)(None))

    return lanes(value), build


@intrinsic
def where(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(*args)

    return if_true(Lanes(1), if_true, if_true), build


@intrinsic
def to_bits(_: Any, condition: Any) -> Any:
    """Return lanes of booleans as one integer, with the first lane as its lowest bit."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(Lanes(1)), build
