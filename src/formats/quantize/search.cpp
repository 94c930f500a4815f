// Each group of weights tries a dozen grids near the one that just covers it, and keeps the least squared error. Only
// grids that the type can store are tried, so nothing is lost by rounding a scale afterwards.
//
// A vector's lanes hold different spans. So the search reads as if it were scalar, and no lane ever meets another.
#include "formats/quantize/search.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/error.h"

// Wide vectors are returned only between functions that are inlined into one.
#pragma GCC diagnostic ignored "-Wpsabi"

namespace anywarp {
namespace {

constexpr int kLongestSpan = 256;
constexpr float kLeastHalf = 0x1p-24F;

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));

template <class Floats>
class SpanSearch {
 public:
  explicit SpanSearch(QuantRows& out)
      : out_(out),
        type_(out.type),
        run_(type_.group > 0 ? type_.group : type_.span),
        top_(static_cast<float>((1 << type_.bits) - 1 - type_.zero)),
        bottom_(static_cast<float>(std::max(-type_.zero, -127))) {}  // int8 products often cannot negate -128

  void run(const float* values) {
    const int64_t spans = std::ssize(out_.scales);
    for (first_ = 0; first_ < spans; first_ += kLanes) {
      lanes_ = static_cast<int>(std::min<int64_t>(kLanes, spans - first_));
      for (int lane = 0; lane < lanes_; ++lane)
        for (int i = 0; i < type_.span; ++i) x_[i][lane] = values[(first_ + lane) * type_.span + i];
      for (int group = 0; group < groups(); ++group) measure(group);
      if (type_.offset == Offset::kSubMin) {
        search_sub_scales_and_mins();
      } else if (type_.offset == Offset::kMin) {
        search_scale_and_min();
      } else if (type_.group > 0) {
        search_sub_scales();
      } else {
        search_scale();
      }
    }
  }

 private:
  using Ints = decltype(Floats{} < Floats{});
  static constexpr int kLanes = sizeof(Floats) / sizeof(float);

  // weight = scale * level - offset
  struct Grid {
    Floats scale{};
    Floats offset{};
    Floats error = all(std::numeric_limits<float>::infinity());
  };

  static Floats all(float value) { return Floats{} + value; }
  static Floats min(const Floats& a, const Floats& b) { return a < b ? a : b; }
  static Floats max(const Floats& a, const Floats& b) { return a > b ? a : b; }
  static Floats clamp(const Floats& x, float least, float most) { return min(max(x, all(least)), all(most)); }
  static Floats inverse(const Floats& x) { return x != 0 ? 1 / x : Floats{}; }

  // Adding 1.5 * 2^23 leaves no bits for a fraction.
  static Floats round(const Floats& x) { return x + 0x1.8p23F - 0x1.8p23F; }
  static Floats integer(const Floats& x, float least, float most) { return round(clamp(x, least, most)); }

  // The nearest float16, by the same trick: it has 13 bits fewer than a float, and no exponent below -14.
  static Floats half(const Floats& x) {
    const auto power = reinterpret_cast<Floats>(reinterpret_cast<Ints>(x) & 0x7f800000);
    const Floats large = max(power, all(0x1p-14F)) * 0x1.8p13F;
    return clamp(x + large - large, -kLargestQuantizable, kLargestQuantizable);
  }

  // For the unit of sub-scales or sub-mins. It is often subnormal, where rounding down would cut off the largest.
  static Floats half_above(const Floats& x) { return half(x + 0.75F * kLeastHalf); }

  int groups() const { return type_.span / run_; }
  const Floats* weights_of(int64_t group) const { return x_ + group * run_; }

  void measure(int group) {
    const Floats* x = weights_of(group);
    Floats low = x[0];
    Floats high = x[0];
    for (int i = 1; i < run_; ++i) {
      low = min(low, x[i]);
      high = max(high, x[i]);
    }
    low_[group] = low;
    high_[group] = high;
  }

  // There is one more level below zero than above, so the scale takes the sign that puts the peak there.
  Floats covering_scale(int group) const {
    return (high_[group] > -low_[group] ? high_[group] : low_[group]) / bottom_;
  }

  void try_grid(int group, const Floats& scale, const Floats& offset, Grid& best) const {
    const Floats* x = weights_of(group);
    const Floats per_level = inverse(scale);
    const auto squared_miss = [&](const Floats& value) {
      const Floats miss = value - scale * integer(value * per_level, bottom_, top_);
      return miss * miss;
    };
    Floats even{};
    Floats odd{};
    for (int i = 0; i < run_; i += 2) {
      even += squared_miss(x[i] + offset);
      odd += squared_miss(x[i + 1] + offset);
    }
    const Floats error = even + odd;
    const Ints better = error < best.error;
    best = {better ? scale : best.scale, better ? offset : best.offset, better ? error : best.error};
  }

  // Q4_0, Q5_0, Q8_0. The peak moves by a third of a level at a time.
  void search_scale() {
    const Floats covering = covering_scale(0);
    const int reach = type_.bits == 8 ? 1 : 4;  // at 8 bits, little is left to gain
    Grid best;
    for (int step = -reach; step <= reach; ++step)
      try_grid(0, half(covering * (bottom_ / (bottom_ + static_cast<float>(step) / 3))), Floats{}, best);
    store(out_.scales, 1, 0, best.scale);
    store_codes(0, best);
  }

  // Q4_1, Q5_1. Each end of the grid moves by a third of a level at a time.
  void search_scale_and_min() {
    const Floats level = (high_[0] - low_[0]) / top_;
    Grid best;
    for (const float cut_below : {-0.2F, 0.13F, 0.46F}) {
      const Floats offset = half(-low_[0] - cut_below * level);
      for (const float cut_above : {-0.2F, 0.13F, 0.46F})
        try_grid(0, half(max((high_[0] + offset) / (top_ + cut_above), all(kLeastHalf))), offset, best);
    }
    store(out_.scales, 1, 0, best.scale);
    store(out_.mins, 1, 0, best.offset);
    store_codes(0, best);
  }

  // Q6_K. The unit leaves the widest group some room to try wider grids.
  void search_sub_scales() {
    Floats widest{};
    for (int group = 0; group < groups(); ++group) widest = max(widest, max(high_[group], -low_[group]));
    const Floats unit = half_above(widest / (-bottom_ * 120));
    store(out_.scales, 1, 0, unit);
    for (int group = 0; group < groups(); ++group) {
      const Floats covering = covering_scale(group) / unit;
      const Floats wider = covering < 0 ? all(-1) : all(1);
      Grid best;
      for (int step = -2; step <= 7; ++step)
        try_grid(group, unit * integer(covering + wider * static_cast<float>(step), -127, 127), Floats{}, best);
      store(out_.sub_scales, groups(), group, round(best.scale / unit));
      store_codes(group, best);
    }
  }

  // Q4_K, Q5_K. Offsets cannot be negative, so every grid starts at or below zero.
  void search_sub_scales_and_mins() {
    constexpr float kMost = 63;
    Floats widest{};
    Floats lowest{};
    for (int group = 0; group < groups(); ++group) {
      widest = max(widest, high_[group] - min(low_[group], Floats{}));
      lowest = min(lowest, low_[group]);
    }
    const Floats unit = half_above(widest / (top_ * kMost));
    const Floats min_unit = half_above(-lowest / kMost);
    store(out_.scales, 1, 0, unit);
    store(out_.mins, 1, 0, min_unit);
    for (int group = 0; group < groups(); ++group) {
      Grid best;
      for (const float min_step : {-3.0F, -2.0F, -1.0F, 0.0F, 1.0F}) {
        const Floats offset = min_unit * integer(min_step - low_[group] / min_unit, 0, kMost);
        const Floats covering = (high_[group] + offset) / ((top_ + 0.1F) * unit);
        for (const float step : {-1.0F, 0.0F, 1.0F})
          try_grid(group, unit * integer(covering + step, 0, kMost), offset, best);
      }
      store(out_.sub_scales, groups(), group, round(best.scale / unit));
      store(out_.sub_mins, groups(), group, round(best.offset / min_unit));
      store_codes(group, best);
    }
  }

  // part: [spans, per_span]
  template <class T>
  void store(std::vector<T>& part, int per_span, int index, const Floats& value) const {
    for (int lane = 0; lane < lanes_; ++lane) part[(first_ + lane) * per_span + index] = static_cast<T>(value[lane]);
  }

  // Four codes to a lane at a time, the first in the lowest byte.
  void store_codes(int group, const Grid& grid) const {
    const Floats per_level = inverse(grid.scale);
    const int span = type_.span;
    uint8_t* const codes = out_.codes.data() + first_ * span;
    for (int i = group * run_; i < (group + 1) * run_; i += 4) {
      Ints four{};
      for (int j = 0; j < 4; ++j) {
        const Floats level = integer((x_[i + j] + grid.offset) * per_level, bottom_, top_);
        four |= (__builtin_convertvector(level, Ints) + type_.zero) << 8 * j;
      }
      for (int64_t lane = 0, lanes = lanes_; lane < lanes; ++lane) {
        const int32_t word = four[lane];
        std::memcpy(codes + lane * span + i, &word, sizeof word);
      }
    }
  }

  QuantRows& out_;
  const QuantType type_;
  const int run_;    // weights that share a grid
  const float top_;  // level
  const float bottom_;
  int64_t first_ = 0;  // the span in lane 0
  int lanes_ = 0;      // in use
  Floats x_[kLongestSpan]{};
  Floats low_[kLongestSpan / 16]{};  // of each group
  Floats high_[kLongestSpan / 16]{};
};

#ifdef __x86_64__
[[gnu::target("avx2"), gnu::flatten]] void search_with_avx2(const float* values, QuantRows& out) {
  SpanSearch<Floats8>(out).run(values);
}
#endif

}  // namespace

void quantize([[maybe_unused]] Isa isa, const float* values, QuantRows& out) {
  const QuantType& type = out.type;
  require(type.levels == Levels::kLinear && type.offset != Offset::kZeroPoint && type.span <= kLongestSpan &&
              (type.group == 0 || type.bits >= 4) && out.cols % type.span == 0,
          "Rows of {} weights cannot be quantised to {}.", out.cols, type.name);
#ifdef __x86_64__
  if (isa != Isa::kPortable) return search_with_avx2(values, out);
#endif
  SpanSearch<Floats4>(out).run(values);
}

}  // namespace anywarp
