#include "lane_functions.h"

namespace amd_emulator {
namespace {

template <class T>
void add_shifts_and_logic(LaneFunctions& table, const std::string& bits) {
  using Signed = std::make_signed_t<T>;
  using Count = std::conditional_t<sizeof(T) == 2, u16, u32>;
  constexpr u32 kLast = 8 * sizeof(T) - 1;
  table.add<T, T>("mov_b" + bits, [](T a) { return a; });
  table.add<T, Count, T>("lshlrev_b" + bits, [](u32 count, T a) { return a << (count & kLast); });
  table.add<T, Count, T>("lshrrev_b" + bits, [](u32 count, T a) { return a >> (count & kLast); });
  table.add<T, Count, Signed>("ashrrev_i" + bits, [](u32 count, Signed a) { return a >> (count & kLast); });
  add_ordering<T>(table, "_u" + bits);
  add_ordering<Signed>(table, "_i" + bits);
  if constexpr (sizeof(T) < 8) {
    table.add<T, T>("not_b" + bits, [](T a) { return ~a; });
    table.add<T, T, T>("and_b" + bits, [](T a, T b) { return a & b; });
    table.add<T, T, T>("or_b" + bits, [](T a, T b) { return a | b; });
    table.add<T, T, T>("xor_b" + bits, [](T a, T b) { return a ^ b; });
    table.add<T, T, T>("mul_lo_u" + bits, [](u32 a, u32 b) { return a * b; });
    table.add<T, T, T, bool>("cndmask_b" + bits, [](T a, T b, bool second) { return second ? b : a; });
  }
}

template <class T>
void add_sums(LaneFunctions& table, const std::string& suffix) {
  table.add<T, T, T>("add" + suffix, [](u32 a, u32 b) { return a + b; });
  table.add<T, T, T>("sub" + suffix, [](u32 a, u32 b) { return a - b; });
  table.add<T, T, T>("subrev" + suffix, [](u32 a, u32 b) { return b - a; });
  table.add<T, T, T>("add" + suffix + " clamp", [](i64 a, i64 b) { return saturate<T>(a + b); });
  table.add<T, T, T>("sub" + suffix + " clamp", [](i64 a, i64 b) { return saturate<T>(a - b); });
  table.add<T, T, T>("subrev" + suffix + " clamp", [](i64 a, i64 b) { return saturate<T>(b - a); });
}

// `Exact` gives the sum or difference in 64 bits.
template <class Exact>
void add_with_carry(LaneFunctions& table, const std::string& name, Exact /*exact*/) {
  table.add<u32, u32, u32>(name + "_co_u32", [](u32 a, u32 b) { return Exact()(a, b, 0); });
  table.add<u32, u32, u32>(name + "_co_u32 carry", [](u32 a, u32 b) { return Exact()(a, b, 0) >> 32; });
  table.add<u32, u32, u32, bool>(name + "_co_ci_u32", [](u32 a, u32 b, u32 c) { return Exact()(a, b, c); });
  table.add<u32, u32, u32, bool>(name + "_co_ci_u32 carry", [](u32 a, u32 b, u32 c) { return Exact()(a, b, c) >> 32; });
}

void add_products(LaneFunctions& table) {
  constexpr u32 kLow24 = 0xffffff;
  table.add<u32, u32, u32>("mul_hi_u32", [](u64 a, u64 b) { return a * b >> 32; });
  table.add<i32, i32, i32>("mul_hi_i32", [](i64 a, i64 b) { return a * b >> 32; });
  table.add<u32, u32, u32>("mul_u32_u24", [](u32 a, u32 b) { return (a & kLow24) * (b & kLow24); });
  table.add<u32, u32, u32>("mul_hi_u32_u24", [](u64 a, u64 b) { return (a & kLow24) * (b & kLow24) >> 32; });
  table.add<u32, u32, u32>("mul_i32_i24", [](u32 a, u32 b) { return i64{sign_extend(a, 24)} * sign_extend(b, 24); });
  table.add<u32, u32, u32>("mul_hi_i32_i24",
                           [](u32 a, u32 b) { return i64{sign_extend(a, 24)} * sign_extend(b, 24) >> 32; });
  table.add<u32, u32, u32, u32>("mad_u32_u24", [](u32 a, u32 b, u32 c) { return (a & kLow24) * (b & kLow24) + c; });
  table.add<u32, u32, u32, u32>("mad_i32_i24",
                                [](u32 a, u32 b, u32 c) { return i64{sign_extend(a, 24)} * sign_extend(b, 24) + c; });
  const auto multiply_add = [](u32 a, u32 b, u32 c) { return a * b + c; };
  table.add<u32, u16, u16, u32>("mad_u32_u16", multiply_add);
  table.add<u32, i16, i16, u32>("mad_i32_i16", multiply_add);
  table.add<u16, u16, u16, u16>("mad_u16", multiply_add);
  for (const char* same : {"mad_i16", "mad_legacy_u16", "mad_legacy_i16"}) table.add_alias(same, "mad_u16");
  const auto wide_multiply_add = [](u64 a, u64 b, u64 c) { return a * b + c; };
  table.add<u64, u32, u32, u64>("mad_u64_u32", wide_multiply_add);
  table.add<u64, i32, i32, i64>("mad_i64_i32", wide_multiply_add);
  // Bit 64 of the exact result.
  table.add<u32, u32, u32, u64>("mad_u64_u32 carry", [](u64 a, u64 b, u64 c) { return a * b + c < c; });
  table.add<u32, i32, i32, i64>("mad_i64_i32 carry", [](i64 a, i64 b, i64 c) { return c < -(a * b); });
}

template <u32 kBits, bool kSignedA, bool kSignedB>
void add_dot(LaneFunctions& table, const std::string& name) {
  table.add<u32, u32, u32, u32>(name, [](u32 a, u32 b, u32 sum) {
    const auto part = [](u32 word, u32 first, bool is_signed) -> u32 {
      return is_signed ? sign_extend(word >> first, kBits) : word >> first & ((1U << kBits) - 1);
    };
#pragma GCC unroll 8
    for (u32 first = 0; first < 32; first += kBits) sum += part(a, first, kSignedA) * part(b, first, kSignedB);
    return sum;
  });
}

// The digits after "iu8" and "iu4" are the modifier neg_lo, which says which sources are signed.
template <u32 kBits>
void add_dots(LaneFunctions& table) {
  const std::string dot = "dot" + std::to_string(32 / kBits);
  const std::string bits = std::to_string(kBits);
  add_dot<kBits, true, true>(table, dot + "_i32_i" + bits);
  add_dot<kBits, false, false>(table, dot + "_u32_u" + bits);
  table.add_accumulating(dot + "c_i32_i" + bits, dot + "_i32_i" + bits);
  if constexpr (kBits < 16) {
    const std::string mixed = dot + "_i32_iu" + bits;
    table.add_alias(mixed + " 0", dot + "_u32_u" + bits);
    add_dot<kBits, true, false>(table, mixed + " 1");
    add_dot<kBits, false, true>(table, mixed + " 2");
    table.add_alias(mixed + " 3", dot + "_i32_i" + bits);
  }
}

// A selector of 0 to 7 takes that byte, 8 to 11 spread the sign of an odd byte, 12 gives 0, and the rest give 0xff.
u32 permute_bytes(u32 high, u32 low, u32 selectors) {
  const u64 bytes = u64{high} << 32 | low;
  u32 result = 0;
  for (u32 first = 0; first < 32; first += 8) {
    const u32 selector = selectors >> first & 0xff;
    u32 byte = selector == 12 ? 0 : 0xff;
    if (selector < 8) byte = bytes >> (8 * selector) & 0xff;
    if (selector >= 8 && selector < 12) byte = (bytes >> (16 * (selector - 8) + 15) & 1) * 0xff;
    result |= byte << first;
  }
  return result;
}

template <u32 kBits>
void add_sum_of_differences(LaneFunctions& table) {
  table.add<u32, u32, u32, u32>("sad_u" + std::to_string(kBits), [](u32 a, u32 b, u32 sum) {
    for (u32 first = 0; first < 32; first += kBits)
      sum += std::abs(i64{bit_field(a, first, kBits)} - bit_field(b, first, kBits));
    return sum;
  });
}

void add_words(LaneFunctions& table) {
  const auto of_three = [&](const std::string& name, auto function) { table.add<u32, u32, u32, u32>(name, function); };
  of_three("add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
  of_three("or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
  of_three("xor3_b32", [](u32 a, u32 b, u32 c) { return a ^ b ^ c; });
  of_three("and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  of_three("xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  of_three("lshl_or_b32", [](u32 a, u32 b, u32 c) { return a << (b & 31) | c; });
  of_three("lshl_add_u32", [](u32 a, u32 b, u32 c) { return (a << (b & 31)) + c; });
  of_three("add_lshl_u32", [](u32 a, u32 b, u32 c) { return (a + b) << (c & 31); });
  of_three("bfe_u32", [](u32 a, u32 b, u32 c) { return bit_field(a, b & 31, c & 31); });
  of_three("bfe_i32", [](i32 a, u32 b, u32 c) { return bit_field(a, b & 31, c & 31); });
  of_three("bfi_b32", [](u32 a, u32 b, u32 c) { return (a & b) | (~a & c); });
  of_three("alignbit_b32", [](u64 a, u32 b, u32 c) { return (a << 32 | b) >> (c & 31); });
  of_three("alignbyte_b32", [](u64 a, u32 b, u32 c) { return (a << 32 | b) >> (8 * (c & 3)); });
  of_three("perm_b32", [](u32 a, u32 b, u32 c) { return permute_bytes(a, b, c); });
  table.add<u64, u64, u32, u64>("lshl_add_u64", [](u64 a, u32 b, u64 c) { return (a << (b & 7)) + c; });
  table.add<u32, u32, u32>("xnor_b32", [](u32 a, u32 b) { return ~(a ^ b); });
  table.add<u32, u32, u32>("bfm_b32", [](u32 a, u32 b) { return low_bits(a & 31) << (b & 31); });
  table.add<u32, u32, u32>("bcnt_u32_b32", [](u32 a, u32 b) { return std::popcount(a) + b; });
  table.add<u32, u32>("bfrev_b32", [](u32 a) { return reverse_bits(a); });
  table.add<i32, u32>("clz_i32_u32", [](u32 a) { return first_one_from_top(a); });
  table.add<i32, u32>("ctz_i32_b32", [](u32 a) { return first_one_from_bottom(a); });
  table.add<i32, i32>("cls_i32", [](i32 a) { return first_unlike_the_sign(a); });
  table.add<i32, i16>("cvt_i32_i16", [](i16 a) { return a; });
  table.add<u32, u16>("cvt_u32_u16", [](u16 a) { return a; });
  table.add<u32, u32, u32>("cvt_pk_u16_u32",
                           [](u32 a, u32 b) { return saturate<u16>(a) | u32{saturate<u16>(b)} << 16; });
  table.add<u32, i32, i32>("cvt_pk_i16_i32",
                           [](i32 a, i32 b) { return (saturate<i16>(a) & 0xffff) | saturate<i16>(b) << 16; });
}

}  // namespace

void add_integer_functions(LaneFunctions& table) {
  add_shifts_and_logic<u16>(table, "16");
  add_shifts_and_logic<u32>(table, "32");
  add_shifts_and_logic<u64>(table, "64");
  add_sums<u16>(table, "_u16");
  add_sums<i16>(table, "_i16");
  add_sums<u32>(table, "_u32");
  add_sums<i32>(table, "_i32");
  add_with_carry(table, "add", [](u64 a, u64 b, u64 carry) { return a + b + carry; });
  add_with_carry(table, "sub", [](u64 a, u64 b, u64 borrow) { return a - b - borrow; });
  add_with_carry(table, "subrev", [](u64 a, u64 b, u64 borrow) { return b - a - borrow; });
  add_products(table);
  add_dots<4>(table);
  add_dots<8>(table);
  add_dots<16>(table);
  add_sum_of_differences<8>(table);
  add_sum_of_differences<16>(table);
  add_sum_of_differences<32>(table);
  add_words(table);
}

}  // namespace amd_emulator
