// Floats round to the nearest even and keep subnormals, which is the only mode that a kernel may ask for here.
#include <numbers>

#include "lane_functions.h"

namespace amd_emulator {
namespace {

// The first 1,201 bits after the binary point of 2 / pi.
constexpr std::array<u64, 19> kTwoOverPi = {
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
    0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
    0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b0000};

// The 53 bits of 2 / pi, at their true scale, that reduce a large `angle` in step `segment`.
double part_of_two_over_pi(double angle, u32 segment) {
  const int exponent = static_cast<int>(std::bit_cast<u64>(angle) >> 52 & 0x7ff);
  const int first = static_cast<int>(segment & 31) * 53 + std::max(exponent - 1077, 0);
  u64 bits = 0;
  for (size_t at = first; at < first + size_t{53}; ++at)
    bits = bits << 1 | (at / 64 < kTwoOverPi.size() ? kTwoOverPi[at / 64] >> (63 - at % 64) & 1 : 0);
  return std::ldexp(static_cast<double>(bits), -53 - first + (exponent >= 1968 ? 128 : 0));
}

// The bit of v_cmp_class's mask that stands for this value. Both kinds of NaN count as one.
template <class T>
u32 class_of(T value, T least_normal) {
  if (std::isnan(value)) return 3;
  const T size = std::abs(value);
  const int rank = size == 0 ? 0 : size < least_normal ? 1 : std::isinf(size) ? 3 : 2;
  return 1U << (std::signbit(value) ? 5 - rank : 6 + rank);
}

// The gap between 1 and the value below it, and the least normal value.
template <class T>
constexpr double kGapBelowOne = std::numeric_limits<T>::epsilon() / 2;
template <>
constexpr double kGapBelowOne<Half> = 0x1p-11;
template <class T>
constexpr double kLeastNormal = std::numeric_limits<T>::min();
template <>
constexpr double kLeastNormal<Half> = kLeastNormalHalf;

// The card is within a last place or so of the host's result. In float32, it takes and gives subnormals as zero.
template <class T, class Exact>
void add_approximation(LaneFunctions& table, const std::string& name, Exact /*exact*/) {
  table.add<T, T>(name, [](auto a) {
    if constexpr (std::is_same_v<T, float>) {
      return flush(static_cast<float>(Exact()(flush(a))));
    } else {
      return Exact()(a);
    }
  });
}

template <class T>
void add_approximations(LaneFunctions& table, const std::string& suffix) {
  constexpr double kTurn = 2 * std::numbers::pi;
  add_approximation<T>(table, "rcp" + suffix, [](auto a) { return 1 / a; });
  add_approximation<T>(table, "rsq" + suffix, [](double a) { return 1 / std::sqrt(a); });
  add_approximation<T>(table, "sqrt" + suffix, [](auto a) { return std::sqrt(a); });
  add_approximation<T>(table, "exp" + suffix, [](auto a) { return std::exp2(a); });
  add_approximation<T>(table, "log" + suffix, [](auto a) { return std::log2(a); });
  add_approximation<T>(table, "sin" + suffix, [](double turns) { return std::sin(std::remainder(turns, 1) * kTurn); });
  add_approximation<T>(table, "cos" + suffix, [](double turns) { return std::cos(std::remainder(turns, 1) * kTurn); });
}

// The compiler divides in some ten instructions that give the correctly rounded quotient. The last gets both operands,
// so here it alone divides, and the first does not scale.
template <class T>
void add_division(LaneFunctions& table, const std::string& suffix) {
  table.add<T, T, T, T>("div_scale" + suffix, [](auto a, auto, auto) { return a; });
  table.add<u32, T, T, T>("div_scale" + suffix + " carry", [](auto, auto, auto) { return 0; });
  table.add_alias("div_fmas" + suffix, "fma" + suffix);
  table.add<T, T, T, T>("div_fixup" + suffix, [](auto, auto divisor, auto dividend) { return dividend / divisor; });
}

template <class T>
void add_floats(LaneFunctions& table, const std::string& suffix) {
  using Exponent = std::conditional_t<std::is_same_v<T, Half>, i16, i32>;
  table.add<T, T, T>("add" + suffix, [](auto a, auto b) { return a + b; });
  table.add<T, T, T>("sub" + suffix, [](auto a, auto b) { return a - b; });
  table.add<T, T, T>("subrev" + suffix, [](auto a, auto b) { return b - a; });
  table.add<T, T, T>("mul" + suffix, [](auto a, auto b) { return a * b; });
  table.add<T, T, T, T>("fma" + suffix, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  table.add_alias("fmamk" + suffix, "fma" + suffix);
  table.add_alias("fmaak" + suffix, "fma" + suffix);
  table.add_accumulating("fmac" + suffix, "fma" + suffix);
  table.add<T, T>("trunc" + suffix, [](auto a) { return std::trunc(a); });
  table.add<T, T>("floor" + suffix, [](auto a) { return std::floor(a); });
  table.add<T, T>("ceil" + suffix, [](auto a) { return std::ceil(a); });
  table.add<T, T>("rndne" + suffix, [](auto a) { return std::nearbyint(a); });
  table.add<T, T>("fract" + suffix, [](double a) { return std::min(a - std::floor(a), 1 - kGapBelowOne<T>); });
  table.add<T, T, Exponent>("ldexp" + suffix, [](auto a, int exponent) { return std::ldexp(a, exponent); });
  table.add<T, T>("frexp_mant" + suffix, [](auto a) {
    int exponent = 0;
    return std::frexp(a, &exponent);
  });
  table.add<Exponent, T>((sizeof(Exponent) == 2 ? "frexp_exp_i16" : "frexp_exp_i32") + suffix,
                         [](auto a) { return std::isfinite(a) && a != 0 ? std::ilogb(a) + 1 : 0; });
  table.add<u32, T, u32>("class" + suffix, [](double a, u32 mask) { return class_of(a, kLeastNormal<T>) & mask; });
  table.add<T, T>("clamp" + suffix, [](auto a) { return a > 0 ? std::min<decltype(a)>(a, 1) : 0; });
  // Unlike min and max, these keep a NaN.
  table.add<T, T, T>("minimum" + suffix, [](auto a, auto b) { return std::isunordered(a, b) ? a + b : smaller(a, b); });
  table.add<T, T, T>("maximum" + suffix, [](auto a, auto b) { return std::isunordered(a, b) ? a + b : larger(a, b); });
  add_ordering<T>(table, suffix);
  add_approximations<T>(table, suffix);
  add_division<T>(table, suffix);
}

template <class Float, class Integer>
void add_integer_conversions(LaneFunctions& table, const std::string& real, const std::string& integer) {
  table.add<Float, Integer>("cvt_" + real + "_" + integer, [](Integer a) { return a; });
  table.add<Integer, Float>("cvt_" + integer + "_" + real, [](auto a) { return saturate<Integer>(a); });
}

void add_conversions(LaneFunctions& table) {
  add_integer_conversions<Half, i16>(table, "f16", "i16");
  add_integer_conversions<Half, u16>(table, "f16", "u16");
  add_integer_conversions<float, i32>(table, "f32", "i32");
  add_integer_conversions<float, u32>(table, "f32", "u32");
  add_integer_conversions<double, i32>(table, "f64", "i32");
  add_integer_conversions<double, u32>(table, "f64", "u32");
  const auto same = [](auto a) { return a; };
  table.add<float, Half>("cvt_f32_f16", same);
  table.add<Half, float>("cvt_f16_f32", same);
  table.add<float, double>("cvt_f32_f64", same);
  table.add<double, float>("cvt_f64_f32", same);
  table.add<float, u32>("cvt_f32_ubyte0", [](i32 a) { return a & 0xff; });
  table.add<float, u32>("cvt_f32_ubyte1", [](i32 a) { return a >> 8 & 0xff; });
  table.add<float, u32>("cvt_f32_ubyte2", [](i32 a) { return a >> 16 & 0xff; });
  table.add<float, u32>("cvt_f32_ubyte3", [](i32 a) { return a >> 24 & 0xff; });
  table.add<i32, float>("cvt_floor_i32_f32", [](float a) { return saturate<i32>(std::floor(a)); });
  table.add<i32, float>("cvt_nearest_i32_f32", [](float a) { return saturate<i32>(std::floor(a + 0.5F)); });
  table.add<u32, float, float>("cvt_pk_rtz_f16_f32",
                               [](float a, float b) { return to_half(a, true) | to_half(b, true) << 16; });
  table.add<u32, Half, Half>("pack_b32_f16", [](double a, double b) { return to_half(a) | to_half(b) << 16; });
}

template <bool kFlushes>
float dot_of_halves(u32 a, u32 b, float sum) {
  const auto widen = [](u32 bits) { return flush(from_half(bits), kFlushes ? kLeastNormalHalf : 0); };
  return sum + widen(a) * widen(b) + widen(a >> 16) * widen(b >> 16);
}

void add_float32_only(LaneFunctions& table) {
  // The older multiply-add rounds twice, and knows no subnormals.
  table.add<float, float, float, float>(
      "mad_f32", [](float a, float b, float c) { return flush(flush(flush(a) * flush(b)) + flush(c)); });
  table.add_alias("madmk_f32", "mad_f32");
  table.add_alias("madak_f32", "mad_f32");
  table.add_accumulating("mac_f32", "mad_f32");
  table.add_alias("rcp_iflag_f32", "rcp_f32");
  table.add<float, float, float>("mul_dx9_zero_f32", [](float a, float b) { return a == 0 || b == 0 ? 0 : a * b; });
  table.add<float, u32, u32, float>("dot2_f32_f16",
                                    [](u32 a, u32 b, float c) { return dot_of_halves<false>(a, b, c); });
  table.add<float, u32, u32, float>("dot2_f32_f16 flushing",
                                    [](u32 a, u32 b, float c) { return dot_of_halves<true>(a, b, c); });
  table.add_accumulating("dot2c_f32_f16", "dot2_f32_f16");
  table.add_accumulating("dot2c_f32_f16 flushing", "dot2_f32_f16 flushing");
  table.add<float, u32, u32, float>("dot2_f32_bf16", [](u32 a, u32 b, float sum) {
    return sum + from_bfloat(a) * from_bfloat(b) + from_bfloat(a >> 16) * from_bfloat(b >> 16);
  });
  table.add_accumulating("dot2c_f32_bf16", "dot2_f32_bf16");
}

}  // namespace

void add_float_functions(LaneFunctions& table) {
  add_floats<Half>(table, "_f16");
  add_floats<float>(table, "_f32");
  add_floats<double>(table, "_f64");
  add_conversions(table);
  add_float32_only(table);
  table.add_alias("fma_legacy_f16", "fma_f16");
  table.add_alias("div_fixup_legacy_f16", "div_fixup_f16");
  table.add<double, double, u32>("trig_preop_f64", [](double a, u32 b) { return part_of_two_over_pi(a, b); });
}

}  // namespace amd_emulator
