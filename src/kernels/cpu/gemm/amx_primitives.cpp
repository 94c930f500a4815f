#include "kernels/cpu/gemm/amx_primitives.h"

#include <utility>

#include "core/error.h"

namespace anywarp::cpu {

extern const AmxPrimitives kAmxPrimitives;

namespace {

#if defined(__x86_64__)
const AmxPrimitives* amx_slot = &kAmxPrimitives;
#else
const AmxPrimitives* amx_slot = nullptr;
#endif

}  // namespace

const AmxPrimitives& amx_primitives() {
  if (amx_slot == nullptr) throw Error(Status::kInternal, "This build has no {} kernels.", name_of(Isa::kAmx));
  return *amx_slot;
}

const AmxPrimitives* replace_amx_primitives(const AmxPrimitives* primitives) {
  return std::exchange(amx_slot, primitives);
}

}  // namespace anywarp::cpu
