"""Machine instructions that Numba has no Python for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 32
_CACHE_LINE_BYTES = 64
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _declared(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)


def _emit_prefetch(builder: Any, byte: Any) -> None:
    for_reading, into_all_caches, of_data = _INT32(0), _INT32(3), _INT32(1)
    arguments = [byte, for_reading, into_all_caches, of_data]
    _declared(builder, "llvm.prefetch.p0", ir.VoidType(), arguments)


def _prefetch(_: Any, address: Any) -> Any:
    """A hint that this address is needed soon. It is harmless at any address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _emit_prefetch(builder, builder.inttoptr(arguments[0], cgutils.voidptr_t))

    return types.void(types.uint64), emit


def _prefetch_next_line(_: Any, array: Any, index: Any) -> Any:
    """Prefetch the next cache line, since the processor cannot follow hundreds of positions."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        byte = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        _emit_prefetch(builder, builder.gep(byte, [_INT32(_CACHE_LINE_BYTES)]))

    return types.void(array, index), emit


def _word_at(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], _INT64.as_pointer()), align=1)

    return types.uint64(types.uint64), emit


def _count_below(_: Any, scores: Any, start: Any, stop: Any, score: Any) -> Any:
    """How many of the first `LANES` of `scores[start:stop]` are below `score`, and not above it.

    A compiled loop over a few dozen rows would leave most of them to its scalar remainder.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, (first, end, value) = context.make_array(scores), arguments[1:]
        array, row = array(context, builder, arguments[0]), context.get_value_type(scores.dtype)
        vector, bits = ir.VectorType(row, LANES), ir.IntType(LANES)
        used_lanes = _declared(
            builder, "llvm.umin.i64", _INT64, [builder.sub(end, first), _INT64(LANES)]
        )
        mask = builder.trunc(builder.sub(builder.shl(_INT64(1), used_lanes), _INT64(1)), bits)
        place, loaded = builder.gep(array.data, [first]), cgutils.alloca_once(builder, vector)
        is_inside = builder.icmp_unsigned("<=", builder.add(first, _INT64(LANES)), array.nitems)
        with builder.if_else(is_inside, likely=True) as (inside, at_the_end):
            with inside:
                builder.store(
                    builder.load(builder.bitcast(place, vector.as_pointer()), align=1), loaded
                )
            with at_the_end, cgutils.for_range(builder, used_lanes) as loop:
                lane = builder.load(builder.gep(place, [loop.index]))
                builder.store(
                    builder.insert_element(builder.load(loaded), lane, loop.index), loaded
                )
        lanes, first_lane = (
            builder.load(loaded),
            builder.insert_element(vector(None), value, _INT32(0)),
        )
        spread = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_INT32, LANES)(None))
        compare = builder.fcmp_ordered
        if isinstance(scores.dtype, types.Integer):
            compare = builder.icmp_signed if scores.dtype.signed else builder.icmp_unsigned
        found = (builder.bitcast(compare(sign, lanes, spread), bits) for sign in ("<", "<="))
        counts = [builder.zext(builder.ctpop(builder.and_(own, mask)), _INT64) for own in found]
        return context.make_tuple(builder, signature.return_type, counts)

    if scores.layout != "C":
        return None
    return types.UniTuple(types.uint64, 2)(scores, types.uint64, types.uint64, scores.dtype), emit


prefetch, prefetch_next_line = intrinsic(_prefetch), intrinsic(_prefetch_next_line)
word_at, count_below = intrinsic(_word_at), intrinsic(_count_below)
