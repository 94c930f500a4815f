#include "kernels/cpu/quant/quant_primitives.h"

#include <array>
#include <utility>

#include "core/error.h"

namespace anywarp::cpu {

// Each is one build of simd/quant_build.cpp.
extern const QuantPrimitives kPortableQuantPrimitives, kAvx2QuantPrimitives, kAvx512QuantPrimitives;

namespace {

const QuantPrimitives*& quant_slot_of(Isa isa) {
  static std::array<const QuantPrimitives*, 5> slots = {
    &kPortableQuantPrimitives,
#if defined(__x86_64__)
    &kAvx2QuantPrimitives,
    has_avx512_vnni() ? &kAvx512QuantPrimitives : &kAvx2QuantPrimitives,
    has_avx512_vnni() ? &kAvx512QuantPrimitives : &kAvx2QuantPrimitives,
    &kAvx512QuantPrimitives,
#endif
  };
  return slots.at(static_cast<size_t>(isa));
}

}  // namespace

const QuantPrimitives& quant_primitives_of(Isa isa) {
  const QuantPrimitives* primitives = quant_slot_of(isa);
  if (primitives == nullptr) throw Error(Status::kInternal, "This build has no {} kernels.", name_of(isa));
  return *primitives;
}

const QuantPrimitives* replace_quant_primitives(Isa isa, const QuantPrimitives* primitives) {
  return std::exchange(quant_slot_of(isa), primitives);
}

}  // namespace anywarp::cpu
