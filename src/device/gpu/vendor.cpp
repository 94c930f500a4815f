#include "device/gpu/vendor.h"

#include <algorithm>

namespace anywarp {

const Architectures* Vendor::find(const std::string& architecture) const {
  for (const Architectures& listed : architectures) {
    if (std::ranges::count(listed.names, architecture) > 0) return &listed;
  }
  return nullptr;
}

Target Vendor::target(const CardFacts& card) const {
  Features features = common_features;
  const Architectures* listed = find(card.architecture);
  if (listed != nullptr) {
    for (const FastPath& path : fast_paths()) features.*path.on |= listed->features.*path.on;
  }
  features.ballot = features.shuffle;
  features.matrix_float16 = features.matrix;
  features.blas_float32 = features.blas_float16 = features.blas;
  if (card.driver_version < recent_driver) features.early_launch = features.group_matrix = false;
  return {.vendor = name,
          .architecture = card.architecture,
          .prelude = prelude,
          .warp_size = logical_warp_size > 0 ? logical_warp_size : card.warp_size,
          .cores = card.cores,
          .shared_bytes = card.shared_bytes,
          .features = features,
          .unified_memory = card.integrated,
          .needs_tuning = listed == nullptr || !listed->measured};
}

}  // namespace anywarp
