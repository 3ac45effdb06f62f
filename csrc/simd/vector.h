// The vector type of the instruction set that this translation unit is compiled for.
//
// Everything in simd/ has internal linkage and avoids the standard library's templates. Otherwise the linker
// could hand a copy compiled for AVX-512 to a caller on a processor without it.
#pragma once

#include <xsimd/xsimd.hpp>

#include "../kernels.h"

namespace pulsatrix {
namespace {

#ifndef PULSATRIX_ARCH
#define PULSATRIX_ARCH xsimd::default_arch
#endif

template <class T>
using Vector = xsimd::batch<T, PULSATRIX_ARCH>;
template <class T>
constexpr Index lanes = Vector<T>::size;

constexpr Index smaller(Index a, Index b) { return a < b ? a : b; }

template <class T>
XSIMD_INLINE Vector<T> load(const T* values) {
    return Vector<T>::load_unaligned(values);
}

// Load or store the first `count` lanes, which may be all of them or none.
template <class T>
XSIMD_INLINE Vector<T> load(const T* values, Index count) {
    if (count >= lanes<T>) return load(values);
    T part[lanes<T>] = {};
    for (Index i = 0; i < count; ++i) part[i] = values[i];
    return load(part);
}

template <class T>
XSIMD_INLINE void store(T* values, Vector<T> vector, Index count) {
    if (count >= lanes<T>) return vector.store_unaligned(values);
    T part[lanes<T>];
    vector.store_unaligned(part);
    for (Index i = 0; i < count; ++i) values[i] = part[i];
}

}  // namespace
}  // namespace pulsatrix
