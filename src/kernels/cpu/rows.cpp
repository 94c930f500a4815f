#include <algorithm>

#include "core/math.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/primitives.h"

namespace anywarp::cpu {

void widen(Isa isa, float* out, const void* in, DType dtype, int64_t count) {
  of_type(primitives_of(isa), dtype).widen(out, in, count);
}

void narrow(Isa isa, void* out, DType dtype, const float* in, int64_t count) {
  of_type(primitives_of(isa), dtype).narrow(out, in, count);
}

void add(Isa isa, float* out, const float* a, const float* b, int64_t count) {
  primitives_of(isa).add(out, a, b, count);
}

void glu(Isa isa, float* out, const float* gate, const float* up, int64_t count, Activation activation) {
  primitives_of(isa).glu(out, gate, up, count, activation);
}

void rms_norm(Isa isa, float* out, const float* x, const float* gain, int64_t count, float eps) {
  const Primitives& primitives = primitives_of(isa);
  primitives.scale(out, x, primitives.inverse_rms(x, count, eps), gain, count);
}

void add_rms_norm(Isa isa, float* sums, const float* x, const float* gain, int64_t count, float eps) {
  constexpr int64_t kBlock = 512;
  const Primitives& primitives = primitives_of(isa);
  const float factor = primitives.inverse_rms(x, count, eps);
  for (int64_t first = 0; first < count; first += kBlock) {
    float normalized[kBlock];
    const int64_t length = std::min(kBlock, count - first);
    primitives.scale(normalized, x + first, factor, gain + first, length);
    primitives.add(sums + first, sums + first, normalized, length);
  }
}

void rotate(Isa isa, float* out, const float* x, const float* angles, int head_dim) {
  primitives_of(isa).rotate(out, x, angles, head_dim);
}

Peak argmax(Isa isa, const float* x, int64_t count) {
  Peak peak;
  peak.index = primitives_of(isa).argmax(x, count, &peak.finite);
  return peak;
}

float exp_sum(Isa isa, const float* x, int64_t count, float peak) { return primitives_of(isa).exp_sum(x, count, peak); }

void read_memory(const Runner& runner, const void* data, int64_t bytes, int streams) {
  constexpr int64_t kTaskBytes = 6'000'128;  // not a power of two, which would cause bank and cache-set conflicts
  const Primitives& primitives = primitives_of(runner.isa);
  runner.pool.run(ceil_div(bytes, kTaskBytes), [&](int64_t task, int /*thread*/) {
    const int64_t offset = task * kTaskBytes;
    primitives.read(static_cast<const std::byte*>(data) + offset, std::min(kTaskBytes, bytes - offset), streams);
  });
}

}  // namespace anywarp::cpu
