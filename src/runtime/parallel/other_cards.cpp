#include "runtime/parallel/other_cards.h"

#include "runtime/parallel/local_rank.h"

namespace anywarp {

std::string advice_on_other_cards(const Device& device, const LoadOptions& options) {
  if (!device.is_gpu() || device.id().starts_with("sim:") || options.data_parallel_size > 1 || options.host_share)
    return {};
  std::vector<std::string> ids;
  for (const Card& card : cards_of_kind("auto", 0)) ids.push_back(card.id);
  if (ids.size() < 2) return {};
  return format(
      " This machine has {} cards. To spread the model over them, give --pipeline-parallel-size {}{}. `anywarp plan "
      "--gpus {}` compares the ways to split it.",
      ids.size(), ids.size(), options.device == "auto" ? "" : " --device " + join(ids, ","), ids.size());
}

}  // namespace anywarp
