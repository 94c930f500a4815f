#include "engine/speculate/speculation.h"

#include "engine/speculate/context_drafter.h"
#include "engine/speculate/network_drafter.h"
#include "kernels/cpu/gemm/amx_linear.h"
#include "ops/dispatch.h"

namespace anywarp {
namespace {

template <class Kind>
std::unique_ptr<Drafter> make_drafter(std::span<const int32_t> prompt) {
  return std::make_unique<Kind>(prompt);
}

}  // namespace

Speculation speculation_of(const PlacedModel& model) {
  if (model.drafts.kind == DraftSource::kOff) return {};
  const bool on_amx = !model.device.is_gpu() && ops::cpu_of(model.device).isa() == Isa::kAmx &&
                      model.weights.dtype() == DType::kBFloat16;
  return {.make_drafter = model.drafts.has_network() ? make_drafter<NetworkDrafter> : make_drafter<ContextDrafter>,
          .most_drafts = model.drafts.most_drafts,
          .rounding_changes_at = on_amx ? static_cast<int>(cpu::kAmxLeastBFloat16Tokens) : 0};
}

}  // namespace anywarp
