// One instruction of a fused formula over a block, and reductions of a block.
#pragma once

#include "vector.h"

namespace pulsatrix {
namespace {

// The helpers of the opcode table. They give NumPy's answers for NaN, zero and infinity.
template <class V> XSIMD_INLINE auto is_true(V a) { return a != V(0); }
template <class M> XSIMD_INLINE auto number(M mask) { return xsimd::select(mask, typename M::batch_type(1), typename M::batch_type(0)); }
template <class V> XSIMD_INLINE V keep_nan(V a, V result) { return xsimd::select(a != a, a, result); }
template <class V> XSIMD_INLINE V logarithm(V a, V result) { return xsimd::select(a < V(INFINITY), result, a); }
template <class V> XSIMD_INLINE V maximum(V a, V b) { return xsimd::select(a > b || a != a, a, b); }
template <class V> XSIMD_INLINE V minimum(V a, V b) { return xsimd::select(a < b || a != a, a, b); }

template <class V>
XSIMD_INLINE V power(V a, V b) {
    if (xsimd::all(a > V(0) && a < V(INFINITY) && b == b) && xsimd::all(xsimd::abs(b) < V(INFINITY))) {
        return xsimd::exp(b * xsimd::log(a));
    }
    const V size = xsimd::abs(a), exponent = b * logarithm(size, xsimd::log(size));
    const V magnitude = xsimd::select(b == V(0) || size == V(1), V(1), keep_nan(exponent, xsimd::exp(exponent)));
    const auto whole = xsimd::floor(b) == b, odd = whole && xsimd::floor(b * V(0.5)) * V(2) != b;
    const V negative = xsimd::select(whole || size == V(INFINITY), xsimd::select(odd, -magnitude, magnitude), V(NAN));
    return xsimd::select(a < V(0), negative, magnitude);
}

template <int arity, class T, class Function>
void map(T* out, const Operand<T>* operands, Index count, Function function) {
    const T *a = operands[0].data, *b = operands[arity > 1].data, *c = operands[arity > 2 ? 2 : 0].data;
    // Masking the position with zero keeps a uniform operand on its one vector.
    const Index in_a = operands[0].uniform - 1, in_b = operands[arity > 1].uniform - 1;
    const Index in_c = operands[arity > 2 ? 2 : 0].uniform - 1;
#pragma GCC unroll 2
    for (Index i = 0; i < count; i += lanes<T>) {
        function(load(a + (i & in_a)), load(b + (i & in_b)), load(c + (i & in_c))).store_unaligned(out + i);
    }
}

// Multiplying is both faster and more exact than exp(b log a). Returns false if the exponent does not allow it.
template <class T>
bool simple_power(T* out, const Operand<T>* operands, Index count) {
    using V = Vector<T>;
    const T exponent = operands[1].data[0];
    if (exponent == T(0.5)) return map<1>(out, operands, count, [](V a, V, V) { return xsimd::sqrt(a); }), true;
    if (exponent == 1) return map<1>(out, operands, count, [](V a, V, V) { return a; }), true;
    if (exponent == 2) return map<1>(out, operands, count, [](V a, V, V) { return a * a; }), true;
    if (!(exponent >= -64 && exponent <= 64) || exponent != T(int(exponent))) return false;
    const int whole = int(exponent);
    map<1>(out, operands, count, [whole](V a, V, V) {
        V result(1);
        if (whole < 0) a = V(1) / a;
        for (int bits = whole < 0 ? -whole : whole; bits; bits >>= 1, a *= a) {
            if (bits & 1) result *= a;
        }
        return result;
    });
    return true;
}

template <class T>
void apply(Opcode opcode, T* out, const Operand<T>* operands, Index count) {
    using V = Vector<T>;
    if (opcode == Opcode::power && operands[1].uniform && simple_power(out, operands, count)) return;
    switch (opcode) {
#define X(name, arity, expression) \
    case Opcode::name:             \
        return map<arity>(out, operands, count, [](V a, [[maybe_unused]] V b, [[maybe_unused]] V c) { return V(expression); });
        PULSATRIX_PRIMITIVES(X)
#undef X
    }
}

// The compiler vectorises these loops, widening to double as it loads.
template <class T, class Combine>
void reduce_with(double* totals, Index row_step, Index column_step, const T* values, Index rows, Index columns,
                 double identity, Combine combine) {
    if (!row_step && !column_step) columns *= rows, rows = 1;
    for (; rows--; values += columns, totals += row_step) {
        if (column_step == 1) {
            double* __restrict each = totals;
            for (Index j = 0; j < columns; ++j) each[j] = combine(each[j], values[j]);
        } else if (column_step) {
            for (Index j = 0; j < columns; ++j) totals[j * column_step] = combine(totals[j * column_step], values[j]);
        } else {
            constexpr Index ways = 4 * lanes<double>;  // independent chains, to hide latency
            double total = *totals;
            Index j = 0;
            if (columns >= 2 * ways) {
                double partial[ways];
                for (double& value : partial) value = identity;
                for (; j + ways <= columns; j += ways) {
#pragma GCC unroll 1
                    for (Index k = 0; k < ways; ++k) partial[k] = combine(partial[k], values[j + k]);
                }
                for (double value : partial) total = combine(total, value);
            }
            for (; j < columns; ++j) total = combine(total, values[j]);
            *totals = total;
        }
    }
}

template <class T>
void reduce(Reducer reducer, double* totals, Index row_step, Index column_step, const T* values, Index rows, Index columns) {
    const auto with = [&](double identity, auto combine) {
        reduce_with(totals, row_step, column_step, values, rows, columns, identity, combine);
    };
    switch (reducer) {
    case Reducer::prod: return with(1, [](double a, double b) { return a * b; });
    case Reducer::max: return with(-INFINITY, [](double a, double b) { return b != b ? b : b > a ? b : a; });
    case Reducer::min: return with(INFINITY, [](double a, double b) { return b != b ? b : b < a ? b : a; });
    default: return with(0, [](double a, double b) { return a + b; });
    }
}

}  // namespace
}  // namespace pulsatrix
