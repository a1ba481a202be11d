"""Explicit 32-lane vectors for Numba. LLVM lowers them to AVX-512, AVX2 or NEON.

Loads and stores take a flat array and an element offset, and check no bounds.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 32

# NumPy's error model lets divisions vectorise. No fast-math flag drops NaN, which marks the unknown.
_OPTIONS = {"error_model": "numpy", "nogil": True}


def _compiled(*fastmath: str) -> Callable[[Any], Any]:
    def compile_later(function: Any) -> Any:
        try:
            return njit(function, cache=True, fastmath=set(fastmath), **_OPTIONS)
        except RuntimeError:  # Numba finds no folder to write to, as in a read-only container
            warnings.warn(
                "the kernels are compiled at every start; set NUMBA_CACHE_DIR to a writable folder",
                stacklevel=1,
            )
            return njit(function, fastmath=set(fastmath), **_OPTIONS)

    return compile_later


kernel = _compiled("contract")
summing_kernel = _compiled("contract", "reassoc", "nsz")  # may reorder sums
inline = njit(inline="always", **_OPTIONS)


@inline
def quick_log(value: float) -> float:
    """Of a positive float32, to 1e-5. Unlike the library's, it vectorises."""
    f = np.float32
    exponent = (f(value).view(np.int32) - np.int32(0x3F3504F3)) >> 23  # leaves a mantissa from √½ to √2
    mantissa = np.int32(f(value).view(np.int32) - (exponent << 23)).view(np.float32)
    ratio = (mantissa - f(1)) / (mantissa + f(1))
    square = ratio * ratio
    return f(0.69314718) * f(exponent) + ratio * (f(2) + square * (f(2 / 3) + square * f(2 / 5)))  # type: ignore[return-value]


class Vector(types.Type):
    """Unsigned lanes of so many bits. Lanes of one bit are a mask."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"u{bits}x{LANES}")


def _llvm(bits: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), LANES)


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, _llvm(vector.bits))


def _call(builder: ir.IRBuilder, name: str, args: Any) -> ir.Value:
    kind = args[0].type
    signature = ir.FunctionType(kind, [kind] * len(args))
    full_name = f"llvm.{name}.v{LANES}i{kind.element.width}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), args)


def _pointer(context: Any, builder: ir.IRBuilder, array: Any, args: Any) -> ir.Value:
    data = context.make_array(array)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _llvm(array.dtype.bitwidth).as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        return builder.load(_pointer(context, builder, array, args), align=1)

    return Vector(array.dtype.bitwidth)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, array, args), align=1)

    return types.void(array, types.intp, Vector(array.dtype.bitwidth)), emit


def _splat(bits: int) -> Any:
    def emit(_: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
        lane = builder.trunc(args[0], ir.IntType(bits))
        first = builder.insert_element(ir.Constant(_llvm(bits), ir.Undefined), lane, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.Constant(_llvm(32), [0] * LANES))

    return intrinsic(lambda _, value: (Vector(bits)(types.int64), emit))


def _binary(emit: Callable[[ir.IRBuilder, Any], ir.Value], mask: bool = False) -> Any:
    return intrinsic(lambda _, x, y: ((Vector(1) if mask else x)(x, x), lambda c, b, s, a: emit(b, a)))


def _mean(builder: ir.IRBuilder, args: Any) -> ir.Value:
    wide = _llvm(2 * args[0].type.element.width)
    one = ir.Constant(wide, [1] * LANES)
    total = builder.add(builder.add(builder.zext(args[0], wide), builder.zext(args[1], wide)), one)
    return builder.trunc(builder.lshr(total, one), args[0].type)


def _shuffle(lanes: list[int]) -> Any:
    """Lane LANES is zero."""

    def emit(_: Any, builder: ir.IRBuilder, __: Any, args: Any) -> ir.Value:
        return builder.shuffle_vector(args[0], ir.Constant(args[0].type, None), ir.Constant(_llvm(32), lanes))

    return intrinsic(lambda _, vector: (vector(vector), emit))


from_previous_lane = _shuffle([LANES, *range(LANES - 1)])
from_next_lane = _shuffle([*range(1, LANES + 1)])
bytes_of, words_of = _splat(8), _splat(16)
add = _binary(lambda builder, args: _call(builder, "uadd.sat", args))
subtract = _binary(lambda builder, args: _call(builder, "usub.sat", args))
minimum = _binary(lambda builder, args: _call(builder, "umin", args))
maximum = _binary(lambda builder, args: _call(builder, "umax", args))
mean = _binary(_mean)  # rounds up
differing_bits = _binary(lambda builder, args: _call(builder, "ctpop", [builder.xor(*args)]))
less = _binary(lambda builder, args: builder.icmp_unsigned("<", *args), mask=True)
where = intrinsic(lambda _, mask, x, y: (x(mask, x, x), lambda c, b, s, a: b.select(*a)))


@inline
def distance(x: Vector, y: Vector) -> Vector:
    return maximum(subtract(x, y), subtract(y, x))


@kernel
def aligned(size: int) -> np.ndarray:
    """Uninitialised bytes that start on a cache line, so that no vector straddles two."""
    spare = np.empty(size + LANES, np.uint8)
    start = -np.int64(spare.ctypes.data) % LANES
    return spare[start : start + size]
