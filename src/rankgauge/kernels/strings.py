"""Hash and compare strings where they lie, in Arrow's layout of views.

A view is two words. The first has the length and the first four bytes. The second has the rest of
up to 12 bytes, or else a buffer's number and a place in it. `buffers` has the buffers' addresses.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import uint64

from rankgauge._types import Array
from rankgauge.kernels.jit import kernel

_INLINE_BYTES = 12
_HALF, _LOW_HALF = uint64(32), uint64(0xFFFFFFFF)


def _word_definition(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()), align=1)

    return types.uint64(types.uint64), emit


_word_at = intrinsic(_word_definition)


@kernel
def _mixed(state: uint64, word: uint64) -> uint64:
    state = (state ^ word) * uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> uint64(32))


@kernel
def hash_strings(views: Array, buffers: Array, out: Array) -> None:
    for i in range(len(views)):
        head, last = views[i, 0], views[i, 1]
        length, state = head & _LOW_HALF, _mixed(uint64(0), head)
        if length > _INLINE_BYTES:
            at = buffers[last & _LOW_HALF] + (last >> _HALF)
            stop = at + length - uint64(8)  # the last word overlaps the one before
            while at < stop:
                state, at = _mixed(state, _word_at(at)), at + uint64(8)
            last = _word_at(stop)
        out[i] = _mixed(state, last)


@kernel
def equal_strings(
    views: Array, buffers: Array, others: Array, their_buffers: Array, codes: Array
) -> bool:
    """Whether each string equals the one of `others` that its code names."""
    for i in range(len(views)):
        head, last, their_last = views[i, 0], views[i, 1], others[codes[i], 1]
        if head != others[codes[i], 0]:
            return False
        length = head & _LOW_HALF
        if length > _INLINE_BYTES:
            own = buffers[last & _LOW_HALF] + (last >> _HALF)
            theirs = their_buffers[their_last & _LOW_HALF] + (their_last >> _HALF)
            at, stop = uint64(0), length - uint64(8)
            while at < stop:
                if _word_at(own + at) != _word_at(theirs + at):
                    return False
                at += uint64(8)
            last, their_last = _word_at(own + stop), _word_at(theirs + stop)
        if last != their_last:
            return False
    return True
