#include "capi/reports.h"

#include <nlohmann/json.hpp>

#include "device/cpu/isa.h"
#include "device/gpu/gpu_device.h"
#include "device/sim/profiles.h"

namespace anywarp {
namespace {

using Json = nlohmann::ordered_json;

// A path need not be UTF-8.
std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json card_json(const Card& card) {
  Json json = {{"id", card.id},
               {"kind", "gpu"},
               {"name", card.name},
               {"architecture", card.target.architecture},
               {"memory_bytes", card.memory_bytes},
               {"warp_size", card.target.warp_size}};
  try {
    find_toolchain(card.api->vendor, card.facts);
  } catch (const Error& error) {
    json["problem"] = error.what();
  }
  return json;
}

}  // namespace

std::string devices_json() {
  Json json = {{"devices", Json::array()}, {"absent", Json::array()}, {"simulators", Json::array()}};
  json["devices"].push_back({{"id", "cpu"},
                             {"kind", "cpu"},
                             {"name", processor_name()},
                             {"architecture", name_of(chosen_isa())},
                             {"memory_bytes", host_memory().total},
                             {"threads", default_threads().threads}});
  const Inventory inventory = take_inventory();
  for (const Card& card : inventory.cards) json["devices"].push_back(card_json(card));
  for (const AbsentVendor& absent : inventory.absent)
    json["absent"].push_back({{"vendor", absent.vendor}, {"reason", absent.reason}});
  for (const sim::Profile& profile : sim::profiles())
    json["simulators"].push_back("sim:" + profile.target.architecture);
  return dump(json);
}

std::string checkpoint_json(const Checkpoint& checkpoint) {
  return dump({{"architecture", checkpoint.config().model_type}, {"folder", checkpoint.folder().string()}});
}

std::string model_json(const LoadedModel& model) {
  const auto* gpu = dynamic_cast<const GpuDevice*>(&model.device());
  return dump({{"architecture", model.config().model_type},
               {"folder", model.checkpoint->folder().string()},
               {"device", model.device().id()},
               {"device_name", model.device().name()},
               {"device_reason", model.opened.reason},
               {"dtype", name_of(model.weights.dtype())},
               {"vocab_size", model.config().vocab_size},
               {"max_model_len", model.limits.positions},
               {"max_num_seqs", model.limits.sequences},
               {"eos_token_ids", model.config().eos_token_ids},
               {"parameters", model.weights.parameters()},
               {"weight_bytes", model.weights.bytes()},
               {"cache_bytes", model.cache_bytes()},
               {"cache_tokens", model.limits.pages * kPageTokens},
               {"scratch_bytes", model.runner.scratch_bytes()},
               {"kernels_compiled", gpu ? gpu->compiler().compiled() : 0},
               {"kernels_cached", gpu ? gpu->compiler().cached() : 0},
               {"load_s", model.load_seconds}});
}

std::string bench_json(const LoadedModel& model, const BenchOptions& options, const BenchResult& result) {
  return dump({{"prefill_tokens_per_s", or_null(result.prefill_tokens_per_s)},
               {"decode_tokens_per_s", or_null(result.decode_tokens_per_s)},
               {"bytes_per_token", static_cast<int64_t>(result.bytes_per_token)},
               {"read_bytes_per_s", result.read_bytes_per_s},
               {"load_s", model.load_seconds},
               {"device", model.device().id()},
               {"device_name", model.device().name()},
               {"dtype", name_of(model.weights.dtype())},
               {"prompt_tokens", options.prompt_tokens},
               {"decode_steps", options.decode_steps},
               {"batch", options.batch},
               {"depth", options.depth},
               {"weight_bytes", model.weights.bytes()},
               {"cache_bytes", model.cache_bytes()},
               {"peak_host_bytes", result.peak_host_bytes},
               {"device_bytes_in_use", or_null(result.device_bytes_in_use)}});
}

}  // namespace anywarp
