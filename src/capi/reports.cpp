#include "capi/reports.h"

#include <nlohmann/json.hpp>

#include "device/cpu/isa.h"
#include "device/gpu/gpu_device.h"
#include "device/gpu/pci.h"
#include "device/sim/profiles.h"
#include "models/vision/vision.h"

namespace anywarp {
namespace {

using Output = nlohmann::ordered_json;

// A path need not be UTF-8.
std::string dump(const Output& json) { return json.dump(-1, ' ', false, Output::error_handler_t::replace); }

template <class T>
Output or_null(const std::optional<T>& value) {
  return value ? Output(*value) : Output();
}

Output text_or_null(const std::string& text) { return text.empty() ? Output() : Output(text); }

// With links followed, since a library's own name often holds its version.
std::string real_path(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

Output card_json(const Card& card) {
  const VendorApi& api = *card.api;
  Output json = {{"id", card.id},
                 {"kind", "gpu"},
                 {"name", card.facts.name},
                 {"architecture", card.facts.architecture},
                 {"memory_bytes", memory_of(card)},
                 {"warp_size", api.vendor.target(card.facts).warp_size},
                 {"cores", card.facts.cores},
                 {"shared_bytes", card.facts.shared_bytes},
                 {"pci_bus", text_or_null(card.bus)},
                 {"pci_id", text_or_null(pci_card_at(card.bus).id)},
                 {"driver", real_path(api.library.path())},
                 {"driver_version", card.facts.driver_version},
                 {"compilers", Output::array()},
                 {"blas", nullptr}};
  try {
    for (const Toolchain& toolchain : toolchains_for(card)) {
      Output& compilers = json["compilers"];
      if (const Output path = real_path(toolchain.compiler); compilers.empty() || compilers.back() != path)
        compilers.push_back(path);
    }
    if (api.vendor.blas.libraries != nullptr)
      json["blas"] = text_or_null(real_path(api.toolkit.library(api.vendor.blas.libraries(card.facts)).value_or("")));
  } catch (const Error& error) {
    json["problem"] = error.what();
  }
  return json;
}

Output checks_json(const std::vector<doctor::Check>& checks) {
  Output json = Output::array();
  for (const doctor::Check& check : checks) {
    json.push_back({{"name", check.name},
                    {"dtype", name_of(check.dtype)},
                    {"error", check.failure.empty() ? Output(check.error) : Output()},  // null too if it is not finite
                    {"bound", check.bound},
                    {"passed", check.passed()},
                    {"failure", text_or_null(check.failure)}});
  }
  return json;
}

Output placement_of(const PlacedModel& model) {
  const Weights& weights = model.weights;
  const Weights::ExpertTotals& experts = weights.expert_totals();
  const Pipeline& pipeline = model.pipeline;
  const int card_end = std::min(pipeline.card_layers(), pipeline.end_layer());
  const auto side = [&](int64_t layers, int64_t count, int64_t expert_bytes, int64_t bytes, const CacheSizes& cache,
                        int64_t scratch) {
    return Output{{"layers", layers},
                  {"experts", count},
                  {"expert_bytes", expert_bytes},
                  {"other_weight_bytes", bytes - expert_bytes},
                  {"cache_bytes", cache.bytes(model.limits)},
                  {"scratch_bytes", scratch}};
  };
  return {{"device", side(card_end - pipeline.first_layer(), experts.count - experts.host_count,
                          experts.bytes - experts.host_bytes, model.weight_bytes() - model.host_weight_bytes(),
                          model.device_cache(), model.scratch_bytes())},
          {"host", model.host ? side(pipeline.end_layer() - card_end, experts.host_count, experts.host_bytes,
                                     model.host_weight_bytes(), model.host_cache(), model.host_scratch_bytes())
                              : Output()}};
}

Output in_files_of(const std::vector<const PlacedModel*>& stages) {
  int64_t experts = 0;
  int64_t expert_bytes = 0;
  int64_t table_bytes = 0;
  int64_t bytes_per_token = 0;
  for (const PlacedModel* stage : stages) {
    experts += stage->weights.expert_totals().file_count;
    expert_bytes += stage->weights.expert_totals().file_bytes;
    table_bytes += stage->weights.file_table_bytes();
    bytes_per_token += file_bytes_per_token(*stage);
  }
  if (experts == 0 && table_bytes == 0) return {};
  return {{"experts", experts},
          {"expert_bytes", expert_bytes},
          {"table_bytes", table_bytes},
          {"bytes_per_token", bytes_per_token}};
}

Output sampling_json(const SamplingDefaults& defaults) {
  Output json = Output::object();
  // Through text, so that 0.6F shows as 0.6.
  const auto add = [&](const char* name, const auto& value) {
    if (value) json[name] = Output::parse(format("{}", *value));
  };
  add("temperature", defaults.temperature);
  add("top_k", defaults.top_k);
  add("top_p", defaults.top_p);
  add("min_p", defaults.min_p);
  add("repetition_penalty", defaults.repetition_penalty);
  add("presence_penalty", defaults.presence_penalty);
  add("frequency_penalty", defaults.frequency_penalty);
  return json;
}

Output vision_json(const LoadedModel& model) {
  if (!model.placed->vision) return {};
  const VisionSpec& spec = model.placed->vision->spec();
  return {{"image_token_id", spec.image_token},
          {"token_side", spec.token_side()},
          {"max_tokens", model.placed->vision->picture_tokens()},
          {"least_pixels", spec.resizing.least_pixels},
          {"tile", spec.resizing.tile},
          {"longest_edge", spec.resizing.longest_edge},
          {"filter", spec.resizing.filter},
          {"weight_bytes", model.placed->tower_bytes()},
          {"file", text_or_null(model.share.vision->file)}};
}

std::string_view task_name(const ModelConfig& config) {
  return std::array{"generate", "embed", "rerank"}.at(static_cast<size_t>(config.task()));
}

Output pooling_json(const ModelConfig& config) {
  if (!config.pooling) return {};
  const PoolingSpec& pooling = *config.pooling;
  return {{"encoder", config.encoder.has_value()},
          {"mode", std::array{"first", "mean", "last"}.at(static_cast<size_t>(pooling.rows))},
          {"width", config.pooled_width()},
          {"normalize", pooling.normalize},
          {"lowercase", pooling.lowercase},
          {"prompts", pooling.prompts},
          {"default_prompt", or_null(pooling.default_prompt)}};
}

Output ranks_of(const LoadedModel& model) {
  Output ranks;
  for (const LoadedModel::RankFacts& rank : model.ranks)
    ranks.push_back({{"host", rank.host},
                     {"device", rank.device},
                     {"stage", rank.stage},
                     {"layers", rank.layers},
                     {"weight_bytes", rank.weight_bytes},
                     {"cache_bytes", rank.cache_bytes}});
  return ranks;
}

Output info_of(const LoadedModel& model) {
  const auto* gpu = dynamic_cast<const GpuDevice*>(&model.device());
  return {{"architecture", model.config().model_type},
          {"folder", model.share.checkpoint->folder().string()},
          {"file", text_or_null(model.share.checkpoint->file())},
          {"device", model.device().id()},
          {"device_name", model.device().name()},
          {"device_reason", model.opened.reason},
          {"dtype", name_of(model.weights.dtype())},
          {"kv_cache_dtype", name_of(model.placed->cache_format)},
          {"quantization", text_or_null(model.weights.quantization())},
          {"task", task_name(model.config())},
          {"pooling", pooling_json(model.config())},
          {"vocab_size", model.config().vocab_size},
          {"max_model_len", model.limits.positions},
          {"max_num_seqs", model.limits.sequences},
          {"speculative", model.placed->drafts.name()},
          {"num_speculative_tokens", std::min(model.placed->drafts.most_drafts, model.limits.drafts)},
          {"eos_token_ids", model.config().generation.eos_token_ids},
          {"sampling", sampling_json(model.config().generation.sampling)},
          {"parameters", model.weights.parameters()},
          {"weight_bytes", model.placed->weight_bytes()},
          {"cache_bytes", model.placed->cache_bytes()},
          {"cache_tokens", model.limits.cache_tokens()},
          {"scratch_bytes", model.placed->scratch_bytes()},
          {"placement", placement_of(*model.placed)},
          {"in_files", in_files_of({model.placed.get()})},
          {"vision", vision_json(model)},
          {"no_vision", text_or_null(model.share.no_vision)},
          {"ranks", ranks_of(model)},
          {"collectives", text_or_null(model.collectives)},
          {"streamed_from", model.streaming ? Output(model.streaming->least_tokens) : Output()},
          {"kernels_compiled", gpu ? gpu->compiler().compiled() : 0},
          {"kernels_cached", gpu ? gpu->compiler().cached() : 0},
          {"load_s", model.load_seconds}};
}

Output stats_of(const Engine& engine) {
  const EngineStats stats = engine.stats();
  const Offload* const offload = engine.model().placed->offload.get();
  return {{"running", stats.occupancy.running},
          {"waiting", stats.occupancy.waiting},
          {"cache_usage", stats.occupancy.cache_usage},
          {"preemptions", stats.occupancy.preemptions},
          {"steps", stats.steps},
          {"draft_tokens", stats.draft_tokens},
          {"accepted_tokens", stats.accepted_tokens},
          {"encoded_images", stats.encoded_images},
          {"host_routes", offload != nullptr ? offload->host_routes() : 0},
          {"moved_experts", offload != nullptr && offload->mover() != nullptr ? offload->mover()->moves() : 0},
          {"read_experts", engine.model().weights.expert_totals().reads()},
          {"failure", or_null(stats.failure)}};
}

// The first replica's report, with the `summed` counts of them all, and with the report of each if there are several.
Output combined(const Replicas& replicas, const std::function<Output(const Engine&)>& report,
                std::initializer_list<const char*> summed) {
  Output all = Output::array();
  for (const auto& engine : replicas.engines()) all.push_back(report(*engine));
  Output json = all[0];
  for (const char* key : summed) {
    int64_t sum = 0;
    for (const Output& each : all) sum += each[key].get<int64_t>();
    json[key] = sum;
  }
  json["replicas"] = all.size() > 1 ? all : Output();
  return json;
}

}  // namespace

std::string devices_json() {
  Output json = {{"devices", Output::array()}, {"absent", Output::array()}, {"simulators", Output::array()}};
  json["devices"].push_back({{"id", "cpu"},
                             {"kind", "cpu"},
                             {"name", processor_name()},
                             {"architecture", name_of(chosen_isa())},
                             {"memory_bytes", host_memory().total},
                             {"threads", default_threads().threads},
                             {"features", processor_features()}});
  for (const Vendor* vendor : vendors()) json["oldest_toolkits"][vendor->name] = vendor->oldest_toolkit;
  json["pci"] = Output::array();
  for (const PciCard& card : pci_cards())
    json["pci"].push_back({{"bus", card.bus}, {"id", card.id}, {"kernel_driver", text_or_null(card.kernel_driver)}});
  const Inventory inventory = take_inventory();
  for (const Card& card : inventory.cards) json["devices"].push_back(card_json(card));
  for (const AbsentVendor& absent : inventory.absent)
    json["absent"].push_back({{"vendor", absent.vendor}, {"reason", absent.reason}});
  for (const sim::Profile& profile : sim::profiles()) json["simulators"].push_back("sim:" + profile.architecture);
  return dump(json);
}

std::string files_json(const Model& model) {
  return dump({{"architecture", model.config.model_type},
               {"folder", model.checkpoint->folder().string()},
               {"file", text_or_null(model.checkpoint->file())},
               {"task", task_name(model.config)},
               {"vocab_size", model.config.vocab_size},
               {"no_vision", text_or_null(model.no_vision)},
               {"lacks_mmproj", model.lacks_mmproj},
               {"max_positions", model.config.max_positions}});
}

std::string model_json(const Replicas& replicas) {
  Output json = combined(replicas, [](const Engine& engine) { return info_of(engine.model()); },
                         {"max_num_seqs", "cache_bytes", "cache_tokens"});
  for (const auto& engine : replicas.engines())
    json["max_model_len"] = std::min(json["max_model_len"].get<int>(), engine->model().limits.positions);
  return dump(json);
}

std::string plan_json(std::span<const std::unique_ptr<PlannedModel>> stages) {
  const PlacedModel& model = *stages[0]->placed;
  const ModelConfig& config = stages[0]->model.config;
  const auto* moe = config.first<MoeSpec>();
  int64_t parameters = 0;
  int64_t experts = 0;
  int positions = INT32_MAX;
  int64_t cache_tokens = INT64_MAX;
  Output placements;
  std::vector<const PlacedModel*> placed;
  for (const std::unique_ptr<PlannedModel>& stage : stages) {
    parameters += stage->placed->weights.parameters();
    experts += stage->placed->weights.expert_totals().count;
    positions = std::min(positions, stage->placed->limits.positions);
    cache_tokens = std::min(cache_tokens, stage->placed->limits.cache_tokens());
    placed.push_back(stage->placed.get());
    placements.push_back(placement_of(*stage->placed));
  }
  const int64_t unread = moe != nullptr ? (experts - experts * moe->routing.chosen / moe->routing.experts) * 3 *
                                              moe->width * config.hidden_size
                                        : 0;
  return dump({{"architecture", config.model_type},
               {"dtype", name_of(model.weights.dtype())},
               {"kv_cache_dtype", name_of(model.cache_format)},
               {"quantization", text_or_null(model.weights.quantization())},
               {"parameters", parameters},
               {"active_parameters", stages[0]->model.sharding.ranks == 1 ? Output(parameters - unread) : Output()},
               {"layers", config.num_layers()},
               {"hidden_size", config.hidden_size},
               {"stream_width", config.stream_width()},
               {"max_model_len", positions},
               {"cache_tokens", cache_tokens},
               {"in_files", in_files_of(placed)},
               {"placement", placements[0]},
               {"stages", stages.size() > 1 ? placements : Output()}});
}

std::string stats_json(const Replicas& replicas) {
  Output json = combined(replicas, stats_of,
                         {"running", "waiting", "preemptions", "steps", "draft_tokens", "accepted_tokens",
                          "encoded_images", "host_routes", "moved_experts", "read_experts"});
  if (!json["replicas"].is_null()) {
    double usage = 0;
    for (const Output& each : json["replicas"]) usage += each["cache_usage"].get<double>();
    json["cache_usage"] = usage / static_cast<double>(replicas.engines().size());
    json["failure"] = or_null(replicas.failure());
  }
  return dump(json);
}

std::string bench_json(const LoadedModel& model, const BenchOptions& options, const BenchResult& result) {
  return dump({{"prefill_tokens_per_s", or_null(result.prefill_tokens_per_s)},
               {"decode_tokens_per_s", or_null(result.decode_tokens_per_s)},
               {"plain_step_s", or_null(result.plain_step_s)},
               {"verify_step_s", or_null(result.verify_step_s)},
               {"bytes_per_token", static_cast<int64_t>(result.bytes_per_token)},
               {"read_bytes_per_s", result.read_bytes_per_s},
               {"host_bytes_per_token", or_null(result.host_bytes_per_token)},
               {"host_read_bytes_per_s", or_null(result.host_read_bytes_per_s)},
               {"load_s", model.load_seconds},
               {"device", model.device().id()},
               {"device_name", model.device().name()},
               {"dtype", name_of(model.weights.dtype())},
               {"kv_cache_dtype", name_of(model.placed->cache_format)},
               {"quantization", text_or_null(model.weights.quantization())},
               {"tensor_parallel_size", model.share.sharding.ranks},
               {"pipeline_parallel_size", model.limits.stages},
               {"prompt_tokens", options.prompt_tokens},
               {"decode_steps", options.decode_steps},
               {"batch", options.batch},
               {"depth", options.depth},
               {"weight_bytes", model.weights.bytes()},
               {"cache_bytes", model.placed->cache_bytes()},
               {"peak_host_bytes", result.peak_host_bytes},
               {"device_bytes_in_use", or_null(result.device_bytes_in_use)}});
}

std::string written_json(const gguf::Written& written) {
  return dump({{"bytes", written.bytes}, {"parameters", written.parameters}, {"tensors", written.tensors}});
}

std::string doctor_json(const doctor::Report& report) {
  const auto first_fault = std::ranges::find_if_not(report.stages, &doctor::Check::passed);
  const bool agrees = first_fault == report.stages.end();
  return dump({{"device", report.device},
               {"device_name", report.device_name},
               {"passed", agrees && std::ranges::all_of(report.checks, &doctor::Check::passed)},
               {"compiler", text_or_null(real_path(report.compiler))},
               {"fast_paths", names_of(report.features)},
               {"switched_off", report.failures},
               {"checks", checks_json(report.checks)},
               {"model", checks_json(report.stages)},
               {"first_disagreement", agrees ? Output() : Output(first_fault->name)},
               {"read_bytes_per_s", or_null(report.read_bytes_per_s)}});
}

std::string target_json(const Target& target) {
  return dump({{"architecture", target.architecture},
               {"warp_size", target.warp_size},
               {"cores", target.cores},
               {"shared_bytes", target.dynamic_shared_bytes()},
               {"fast_paths", names_of(target.features)}});
}

std::string compile_json(const Precompiled& result) {
  Output kernels = Output::array();
  for (const KernelReport& report : result.kernels) {
    kernels.push_back({{"name", report.kernel.entry()},
                       {"constants", report.kernel.summary()},
                       {"decode", report.decodes},
                       {"threads", report.kernel.threads()},
                       {"registers", or_null(report.registers)},
                       {"spill_bytes", or_null(report.spill_bytes)},
                       {"shared_bytes", report.shared_bytes}});
  }
  return dump({{"vendor", result.target.vendor},
               {"architecture", result.target.architecture},
               {"warp_size", result.target.warp_size},
               {"compiler", real_path(result.compiler)},
               {"compiled", result.compiled},
               {"kernels", kernels}});
}

}  // namespace anywarp
