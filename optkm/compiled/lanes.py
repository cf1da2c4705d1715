"""SIMD vectors for Numba.

LLVM vectorises neither `exp` nor an argmax, and will not hold a row of sums in registers. So the hot loops say what
they mean with `Lanes`: a run of floats with NumPy's arithmetic, which LLVM maps to the registers of any processor.
A scalar operand takes the vector's precision, so one loop serves float32 and float64.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any
"""A value of type `Lanes`, inside a compiled function."""

_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
_REGISTER = 64 if "+avx512f" in _FEATURES else 32

NARROW = 4 * _REGISTER
"""Bytes that `load` reads: enough to hide the latency of a long formula, and few enough to stay in registers."""

WIDE = 8 * _REGISTER
"""Bytes that `load_wide` reads: enough independent sums to keep two multiply-add units busy."""


class Lanes(types.Type):
    """The Numba type of `count` floats or truth values."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _broadcast(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    blank, position = context.get_value_type(lanes)(ir.Undefined), ir.IntType(32)
    first = builder.insert_element(blank, context.cast(builder, value, given, lanes.dtype), position(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(position, lanes.count)(None))


def _llvm(builder: Any, name: str, result: Any, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    vector = values[0].type
    element = "i1" if vector.element == ir.IntType(1) else vector.element.intrinsic_name
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{vector.count}{element}")
    return builder.call(function, values, fastmath=flags)


# Memory.


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: Lanes) -> Any:
    array_type, index_types = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index_types, strict=True)
    index = [context.cast(builder, part, given, types.intp) for part, given in parts]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, context.get_value_type(lanes).as_pointer())


def _loader(size: int) -> Any:
    def load(_: Any, array: Any, index: Any) -> Any:
        lanes = Lanes(array.dtype, 8 * size // array.dtype.bitwidth)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, signature, values, lanes), align=1)

        return lanes(array, index), emit

    return intrinsic(load)


load = _loader(NARROW)
"""`load(array, (i, j))` is the vector that starts at `array[i, j]`. Bounds are not checked."""

load_wide = _loader(WIDE)


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write a vector from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, lanes), align=1)

    return (types.void(array, index, lanes), emit) if array.dtype == lanes.dtype else None


@intrinsic
def narrow_count(_: Any, array: Any) -> Any:
    """How many elements of this array `load` reads, as a constant."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, 8 * NARROW // array.dtype.bitwidth)


@intrinsic
def full_like(_: Any, lanes: Any, scalar: Any) -> Any:
    """A vector like `lanes` with `scalar` in every lane."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[1], scalar, lanes)

    return lanes(lanes, scalar), emit


# Arithmetic.


def _define(function: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    """Give a function of two operands a meaning when at least one is a vector."""

    def vector_among(*operands: Any) -> Any:
        return next((operand for operand in operands if isinstance(operand, Lanes)), None)

    @type_callable(function)
    def _(context: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            lanes = vector_among(a, b)
            return Lanes(types.boolean, lanes.count) if lanes and compares else lanes

        return result

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = vector_among(*signature.args)
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, value, given, lanes) for value, given in operands))

    for operands in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *operands)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    # Only fused multiply-adds are allowed. Reordering would undo the range reductions in `elementary`.
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def maximum(a: Vector, b: Vector) -> Vector:
    """The larger in each lane; `a` if either is NaN."""


def minimum(a: Vector, b: Vector) -> Vector:
    """The smaller in each lane; `a` if either is NaN."""


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "gt": ">", "eq": "=="}.items():
    _define(getattr(operator, _name), _comparison(_symbol), compares=True)
_define(maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
_define(minimum, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `mask` holds and `b` in the others. One of the two may be a scalar."""
    lanes = a if isinstance(a, Lanes) else b

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        yes, no = _broadcast(context, builder, values[1], a, lanes), _broadcast(context, builder, values[2], b, lanes)
        return builder.select(values[0], yes, no)

    return lanes(mask, a, b), emit


def _unary(name: str, *, reduces: bool = False, flags: tuple[str, ...] = ()) -> Any:
    def unary(_: Any, lanes: Any) -> Any:
        result = lanes.dtype if reduces else lanes

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return _llvm(builder, name, context.get_value_type(result), values[0], flags=flags)

        return result(lanes), emit

    return intrinsic(unary)


sqrt = _unary("sqrt")
absolute = _unary("fabs")
largest = _unary("vector.reduce.fmax", reduces=True, flags=("nnan", "nsz"))


def _scalar_choice(symbol: str) -> Any:
    def choose(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            flags = ("nnan", "nsz")
            return builder.select(builder.fcmp_ordered(symbol, *values, flags=flags), *values, flags=flags)

        return types.float64(types.float64, types.float64), emit

    return intrinsic(choose)


larger, smaller = _scalar_choice(">"), _scalar_choice("<")
"""`max` and `min` of two scalars that are not NaN. That promise lets LLVM vectorise a loop around them."""


@intrinsic
def widen(_: Any, lanes: Any) -> Any:
    """The same values in float64."""
    wide = Lanes(types.float64, lanes.count)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return values[0] if lanes == wide else builder.fpext(values[0], context.get_value_type(wide))

    return wide(lanes), emit


@intrinsic
def accumulate(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Add a vector to the elements from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, lanes)
        builder.store(builder.fadd(builder.load(address, align=1), values[2]), address, align=1)

    return (types.void(array, index, lanes), emit) if array.dtype == lanes.dtype else None


# The bits of a float.


@intrinsic
def by_precision(_: Any, lanes: Any, single: Any, double: Any) -> Any:
    """`single` if the vector is float32 and `double` if it is float64, decided when compiling."""
    position = 1 if lanes.dtype == types.float32 else 2
    return (lanes, single, double)[position](lanes, single, double), lambda _, __, ___, values: values[position]


def _on_bits(emit: Callable[..., Any]) -> Any:
    """A function of one vector, seen as integers; `emit` also gets the width of the mantissa and a constant maker."""

    def on_bits(_: Any, lanes: Any) -> Any:
        integers = ir.VectorType(ir.IntType(lanes.dtype.bitwidth), lanes.count)
        width = np.finfo(lanes.dtype.name).nmant

        def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
            bits = emit(builder, builder.bitcast(values[0], integers), width, lambda n: integers([n] * lanes.count))
            return builder.bitcast(bits, values[0].type)

        return lanes(lanes), lower

    return intrinsic(on_bits)


def _exponent_bits(builder: Any, bits: Any, width: int, constant: Any) -> Any:
    bias = 127 if width == 23 else 1023
    return builder.or_(builder.lshr(bits, constant(width)), constant((bias + width) << width))


shift_into_exponent = _on_bits(lambda builder, bits, width, constant: builder.shl(bits, constant(width)))
"""The float whose exponent field is the low bits of the argument's mantissa."""

exponent_field = _on_bits(_exponent_bits)
"""2 ** (mantissa width) plus the exponent field of a positive float."""
