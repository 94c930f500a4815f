// One pass of Stockham's FFT over an array of [outer, n, inner]: each line of kLength values is transformed within a
// block. A length that fits takes one pass. A longer one takes a pass for each of its factors, with kTwiddled from the
// second on. The stages within a pass are Stockham's too, with the radices AW_RADICES and shared memory between them.
//
// A block has kLines lines, and kPerLine threads for each. Neighbouring threads take neighbouring values of one line if
// those lie together in global memory (kRowsIn, kRowsOut), and otherwise neighbouring lines.
// With kReal, a line is 2 * kLength real numbers, and its result is their kLength + 1 terms.
#pragma once

#include "kernels/gpu/arrays/fft/butterfly.h"

namespace anywarp {
namespace fft {

struct Pass {
  Value* out;
  const Value* in;
  const Value* roots;  // of kLength
  Circle circle;       // kTwiddled: of the length up to and with this pass. kReal: of 2 * kLength
  i64 lines;
  i64 in_step;   // between the values of a line
  i64 out_step;  // `inner` times the lengths of the earlier passes
  i64 inner;
  alignas(8) Real sign;  // -1 for the inverse, which conjugates its input and its output
  alignas(8) Real scale;
};

// A thread's place.
template <bool kRows>
struct Seat {
  int line = kRows ? thread_index() / kPerLine : thread_index() % kLines;
  int first = kRows ? thread_index() % kPerLine : thread_index() / kLines;
  i64 number = i64(block_x()) * kLines + line;

  AW_DEVICE bool is_taken(const Pass& pass) const { return thread_index() < kLines * kPerLine && number < pass.lines; }

  // A gap after every 16 values keeps strided accesses in different banks.
  AW_DEVICE Value& shared(int at) const {
    return reinterpret_cast<Value*>(aw_dynamic_shared)[line * kPitch + at + int(u32(at) / 16)];
  }
};

AW_DEVICE i64 quotient(i64 a, i64 b) { return (a | b) >> 32 ? a / b : u32(a) / u32(b); }

// Where line `number` starts, if its values are `step` apart.
AW_DEVICE i64 start_of(i64 number, i64 step) { return number + quotient(number, step) * step * (kLength - 1); }

template <int kRadix>
AW_DEVICE void read(const Pass& pass, i64 number, int first, Value* v) {
  constexpr int kApart = kLength / kRadix;
  const i64 step = kRowsIn ? 1 : pass.in_step;
  const Value* from = pass.in + (kRowsIn ? number * kLength : start_of(number, step)) + first * step;
  AW_UNROLL
  for (int r = 0; r < kRadix; ++r) {
    v[r] = from[r * kApart * step];
    v[r].im *= pass.sign;
  }
  if constexpr (kTwiddled) {
    const i64 k = quotient(number - quotient(number, pass.out_step) * pass.out_step, pass.inner);
    const Value common = pass.circle(k * first);
    twiddle<kRadix>(v, [&](int r) { return pass.circle(k * r * kApart); });
    AW_UNROLL
    for (int r = 0; r < kRadix; ++r) v[r] = v[r] * common;
  }
}

// kDone is the product of the earlier radices.
template <int kDone, int kRadix, int... kLater>
AW_DEVICE void stages(const Pass& pass) {
  constexpr bool kFirst = kDone == 1, kLast = sizeof...(kLater) == 0;
  constexpr int kButterflies = kLength / kRadix, kTurns = divide_up(kButterflies, kPerLine);
  const Seat<(kLast && !kFirst ? kRowsOut : kRowsIn) != 0> seat;
  // Whether this thread has that butterfly, which is one of its turns.
  const auto has = [&](int at) { return seat.is_taken(pass) && (kButterflies % kPerLine == 0 || at < kButterflies); };

  Value v[kTurns][kRadix];
  AW_UNROLL
  for (int turn = 0; turn < kTurns; ++turn) {
    const int at = seat.first + turn * kPerLine;
    if (!has(at)) continue;
    if constexpr (kFirst) {
      read<kRadix>(pass, seat.number, at, v[turn]);
    } else {
      AW_UNROLL
      for (int r = 0; r < kRadix; ++r) v[turn][r] = seat.shared(at + r * kButterflies);
    }
  }
  if constexpr (!kFirst && (!kLast || kReal)) barrier();
  AW_UNROLL
  for (int turn = 0; turn < kTurns; ++turn) {
    const int at = seat.first + turn * kPerLine;
    if (!has(at)) continue;
    const int k = int(u32(at) % kDone), to = (at - k) * kRadix + k;
    if constexpr (!kFirst) twiddle<kRadix>(v[turn], [&](int r) { return pass.roots[k * r * (kButterflies / kDone)]; });
    butterfly<kRadix>(v[turn]);
    if constexpr (kLast && !kReal) {
      const i64 step = kRowsOut ? 1 : pass.out_step;
      Value* into = pass.out + (kRowsOut ? seat.number * kLength : start_of(seat.number, step)) + to * step;
      AW_UNROLL
      for (int r = 0; r < kRadix; ++r)
        into[r * kDone * step] = Value(v[turn][r].re * pass.scale, v[turn][r].im * (pass.scale * pass.sign));
    } else {
      AW_UNROLL
      for (int r = 0; r < kRadix; ++r) seat.shared(to + r * kDone) = v[turn][r];
    }
  }
  if constexpr (!kLast || kReal) barrier();
  if constexpr (!kLast) stages<kDone * kRadix, kLater...>(pass);
}

AW_DEVICE void write_real_terms(const Pass& pass) {
  const Seat<true> seat;
  if (!seat.is_taken(pass)) return;
  Value* const row = pass.out + seat.number * (kLength + 1);
  for (int k = seat.first; 2 * k <= kLength; k += kPerLine) {
    const Value own = seat.shared(k), mirror = seat.shared(k == 0 ? 0 : kLength - k), root = pass.circle(k);
    row[k] = separated(own, mirror, root) * (pass.scale / 2);
    row[kLength - k] = separated(mirror, own, -conj(root)) * (pass.scale / 2);
  }
}

}  // namespace fft

// clang-format off
extern "C" __global__ void AW_LAUNCH_BOUNDS(kThreads, kResident) array_fft_pass(const fft::Pass pass) {
  fft::stages<1, AW_RADICES>(pass);
  if constexpr (kReal) fft::write_real_terms(pass);
}
// clang-format on

}  // namespace anywarp
