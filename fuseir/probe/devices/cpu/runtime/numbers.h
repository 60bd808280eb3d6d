/* Number formats and the longer formulas of fuseir/ptx/operations.py. They avoid branches, so that loops vectorize. */
#pragma once
#include <math.h>

#include "runtime.h"

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef unsigned __int128 u128;
typedef __int128 s128;

/* from_T gives the value that a register holds, and to_T the register's bits for a value. */

#define INTEGER(type, slot) \
  INLINE type from_##type(slot bits) { return bits; } \
  INLINE slot to_##type(type value) { return value; }
INTEGER(u8, u32) INTEGER(u16, u32) INTEGER(u32, u32) INTEGER(u64, u64)
INTEGER(s8, u32) INTEGER(s16, u32) INTEGER(s32, u32) INTEGER(s64, u64)

#define FLOATING(name, type, slot) \
  INLINE type from_##name(slot bits) { return (union { slot bits; type value; }){.bits = bits}.value; } \
  INLINE slot to_##name(type value) { return (union { slot bits; type value; }){.value = value}.bits; }
FLOATING(f32, float, u32) FLOATING(f64, double, u64)

INLINE int from_pred(u32 bits) { return bits != 0; }
INLINE u32 to_pred(int holds) { return holds ? ~0u : 0; }

/* The magnitude of a small float with so many bits of mantissa and such a bias, were it finite. */
INLINE float widened(u32 magnitude, int mantissa, int bias) {
  float subnormal = (s32)magnitude * from_f32((u32)(128 - bias - mantissa) << 23);
  return magnitude >> mantissa ? from_f32((magnitude << (23 - mantissa)) + ((u32)(127 - bias) << 23)) : subnormal;
}

/* The reverse, to nearest even, for a magnitude that is not NaN. It may pass the format's largest. */
INLINE u32 narrowed(float magnitude, int mantissa, int bias) {
  int dropped = 23 - mantissa;
  u32 bits = to_f32(magnitude), ulp_of_subnormals = (u32)(128 - bias + dropped) << 23;
  u32 subnormal = to_f32(magnitude + from_f32(ulp_of_subnormals)) - ulp_of_subnormals;
  u32 normal = (bits - ((u32)(127 - bias) << 23) + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
  return bits < (u32)(128 - bias) << 23 ? subnormal : normal;
}

INLINE float with_sign(float magnitude, u32 sign) { return from_f32(to_f32(magnitude) | sign << 31); }
INLINE u32 at_most(u32 value, u32 limit) { return value < limit ? value : limit; }

INLINE u32 to_small(float value, int bits, int mantissa, int bias, u32 largest, u32 nan) {
  u32 sign = to_f32(value) >> 31 << (bits - 1);
  return value != value ? nan : sign | at_most(narrowed(fabsf(value), mantissa, bias), largest);
}

INLINE float from_f16(u32 bits) {
  u32 magnitude = bits & 0x7fff;
  return with_sign(magnitude < 0x7c00 ? widened(magnitude, 10, 15) : from_f32(magnitude << 13 | 0x7f800000), bits >> 15);
}
INLINE u32 to_f16(float value) { return to_small(value, 16, 10, 15, 0x7c00, 0x7fff); }

INLINE float from_bf16(u32 bits) { return from_f32(bits << 16); }
INLINE u32 to_bf16(float value) {
  u32 bits = to_f32(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* PTX converts to the 8-bit and 4-bit formats with saturation only. */
INLINE float from_e4m3(u32 bits) { return (bits & 0x7f) == 0x7f ? NAN : with_sign(widened(bits & 0x7f, 3, 7), bits >> 7); }
INLINE u32 to_e4m3(float value) { return to_small(value, 8, 3, 7, 0x7e, 0x7f); }
INLINE float from_e5m2(u32 bits) { return from_f16(bits << 8); }
INLINE u32 to_e5m2(float value) { return to_small(value, 8, 2, 15, 0x7b, 0x7f); }
INLINE float from_e2m1(u32 bits) { return with_sign(widened(bits & 7, 1, 1), bits >> 3); }
INLINE u32 to_e2m1(float value) { return to_small(value, 4, 1, 1, 7, 7); }

/* A scale is a power of two from 2^-127 to 2^127, or NaN. It has no sign, and is stored as a float's exponent. */
INLINE float from_ue8m0(u32 bits) { return (u8)bits == 0xff ? NAN : (u8)bits ? from_f32((u8)bits << 23) : 0x1p-127f; }
INLINE u32 to_ue8m0(float scale) { return to_f32(scale) >> 23 & 0xff; }
INLINE float scale_for(float value, bool rounds_up) {
  u32 bits = to_f32(fabsf(value)) + (rounds_up && fabsf(value) > 0x1p-127f ? 0x7fffff : 0);
  return value != value ? NAN : from_ue8m0(at_most(bits >> 23, 0xfe));
}

/* Rounds to odd, so that rounding again to a narrower format gives what one rounding would. */
INLINE float odd_of_double(double value) {
  float near = value;
  u32 toward_zero = to_f32(near) - (fabs(near) > fabs(value));
  return from_f32(toward_zero | (near != value));
}

/* For 16-bit floats, whose product a double holds. What their sum loses may still break a tie. */
INLINE float odd_of_fma(double a, double b, double c) {
  double product = a * b, sum = product + c, taken = sum - product;
  double lost = (product - (sum - taken)) + (c - taken);
  s64 step = (lost > 0) - (lost < 0);
  return odd_of_double(to_f64(sum) & 1 ? sum : from_f64(to_f64(sum) + (sum < 0 ? -step : step)));
}

INLINE float odd_of_integer(u64 magnitude, bool is_negative) {
  u64 exact = magnitude >> 53 ? (magnitude & ~0x7ffull) | (magnitude & 0x7ff ? 0x800 : 0) : magnitude;
  return with_sign(odd_of_double(exact), is_negative);
}

INLINE float flushed(float value) { return to_f32(value) & 0x7f800000 ? value : from_f32(to_f32(value) & 0x80000000); }

/* A GPU also flushes what only the coarse steps of subnormals round up to a normal number. Twice the result shows that. */
INLINE float flushed_result(float result, float twice) {
  return (fabsf(result) <= 0x1p-126f) & (fabsf(twice) < 0x1p-125f) ? copysignf(0, result) : result;
}

/* PTX's approximations in double read and write the upper word only, and flush subnormals. */
INLINE double upper_word(double value) {
  u64 bits = to_f64(value);
  return from_f64(bits & (bits & 0x7ffull << 52 ? ~0ull << 32 : 1ull << 63));
}

/* 2 to a power, within one ulp: the power's fraction goes through the Taylor series, and its whole part in two halves. */
INLINE float power_of_two(float power) {
  float clamped = power < -152 ? -152 : power > 129 ? 129 : power;
  float whole = rintf(clamped), x = clamped - whole;
  float sum = fmaf(1.5252734e-5f, x, 1.5403530e-4f);
  sum = fmaf(fmaf(fmaf(sum, x, 1.3333558e-3f), x, 9.6181291e-3f), x, 5.5504109e-2f);
  sum = fmaf(fmaf(fmaf(sum, x, 2.4022651e-1f), x, 6.9314718e-1f), x, 1);
  s32 exponent = whole == whole ? whole : 0, half = exponent >> 1;
  return sum * from_f32((u32)(127 + half) << 23) * from_f32((u32)(127 + exponent - half) << 23);
}

INLINE u64 low_bits(u32 count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }

INLINE u64 extracted(u64 value, u32 from, u32 count, u32 bits, bool is_signed) {
  u32 present = from < bits ? at_most(count, bits - from) : 0;
  bool is_negative = is_signed && count && value >> at_most(at_most(from, bits) + at_most(count, bits) - 1, bits - 1) & 1;
  return (present ? value >> from & low_bits(present) : 0) | (is_negative ? ~low_bits(present) : 0);
}

INLINE u64 inserted(u64 field, u64 into, u32 from, u32 count) {
  return from < 64 ? (into & ~(low_bits(count) << from)) | (field & low_bits(count)) << from : into;
}

INLINE u64 reversed(u64 value, int bits) {
  u64 result = 0;
  for (int bit = 0; bit < bits; bit++) result = result << 1 | (value >> bit & 1);
  return result;
}

INLINE u32 permuted(u32 low, u32 high, u32 selectors) {
  u32 result = 0;
  for (int place = 0; place < 4; place++, selectors >>= 4) {
    u32 byte = (selectors & 4 ? high : low) >> 8 * (selectors & 3) & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * place;
  }
  return result;
}

INLINE u32 looked_up(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (int row = 0; row < 8; row++)
    result |= table >> row & 1 ? (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) : 0;
  return result;
}

/* An mbarrier's layout is opaque in PTX, so this one is our own. */
typedef union {
  u64 bits;
  struct {
    s64 bytes : 22;
    u64 pending : 20, expected : 20, phase : 1;
  };
} Mbarrier;

INLINE u64 mbarrier_for(u32 count) { return (Mbarrier){.pending = count, .expected = count}.bits; }
INLINE u32 mbarrier_phase(u64 bits) { return (Mbarrier){bits}.phase; }

INLINE u64 mbarrier_after(u64 bits, u32 arrivals, s32 bytes) {
  Mbarrier state = {bits};
  state.pending -= arrivals, state.bytes += bytes;
  if (!state.pending && !state.bytes) state.pending = state.expected, state.phase ^= 1;
  return state.bits;
}
