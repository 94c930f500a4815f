#pragma once

#include "device/cpu/host.h"
#include "device/ranks/peers.h"
#include "models/model.h"
#include "runtime/draft/draft_source.h"
#include "runtime/limits.h"
#include "runtime/parallel/sharding.h"
#include "runtime/weights.h"

// Each option of aw_model_options, which describes them: its type, its name, and its value if the field is 0 or NULL.
// This one list declares the members of LoadOptions, and copies them from the C struct.
#define ANYWARP_LOAD_OPTIONS(OPTION)                                \
  OPTION(std::string, device, "auto")                               \
  OPTION(std::string, dtype, "auto")                                \
  OPTION(int, threads, 0)                                           \
  OPTION(int, max_model_len, 0)                                     \
  OPTION(int, max_num_seqs, 0)                                      \
  OPTION(float, gpu_memory_utilization, 0)                          \
  OPTION(bool, random_weights, false)                               \
  OPTION(std::optional<std::string>, quantize, std::nullopt)        \
  OPTION(int64_t, kv_cache_memory_bytes, 0)                         \
  OPTION(int, max_num_batched_tokens, 0)                            \
  OPTION(std::string, experts, "auto")                              \
  OPTION(int, tensor_parallel_size, 1)                              \
  OPTION(std::string, kv_cache_dtype, "auto")                       \
  OPTION(fs::path, lora, "")                                        \
  OPTION(std::string, hf_overrides, "{}")                           \
  OPTION(std::string, override_generation_config, "{}")             \
  OPTION(std::string, speculative, "auto")                          \
  OPTION(int, num_speculative_tokens, 0)                            \
  OPTION(int, max_image_tokens, 0)                                  \
  OPTION(fs::path, mmproj, "")                                      \
  OPTION(bool, language_model_only, false)                          \
  OPTION(int, data_parallel_size, 1)                                \
  OPTION(std::optional<std::string>, pipeline_layers, std::nullopt) \
  OPTION(int, pipeline_parallel_size, 1)                            \
  OPTION(int64_t, host_memory_bytes, 0)

namespace anywarp {

struct LoadOptions {
  int ranks() const { return tensor_parallel_size * pipeline_parallel_size; }  // of one replica
  float utilization() const { return gpu_memory_utilization > 0 ? gpu_memory_utilization : 0.9F; }

#define ANYWARP_DECLARE(type, name, usual) type name = usual;
  ANYWARP_LOAD_OPTIONS(ANYWARP_DECLARE)
#undef ANYWARP_DECLARE
  Weights::Progress progress = [](int64_t, int64_t) {};
  std::optional<MpiHandles> mpi;
  std::optional<MemoryInfo> host_share;                 // of the host's memory, for one replica of several
  std::optional<std::vector<MemoryNode>> memory_nodes;  // in place of the machine's, for tests
};

// A model, and the part of it that this rank holds.
struct ModelShare : Model {
  Sharding sharding;
  DraftSource drafts;
};

void check_options(const LoadOptions& options);

// The model as the options ask for it: with random weights, an adapter, or quantised. Throws if they do not suit it.
Model check_and_open(const fs::path& path, const LoadOptions& options);

// The same, with the share of one of a stage's ranks, and all layers. The caller sets its collectives.
ModelShare open_share(const fs::path& path, const LoadOptions& options, int rank = 0);

DType dtype_of(const Model& model, const LoadOptions& options);

enum class RunsOn { kCpu, kGpu, kBoth };

// What one step may hold, with at most `most_drafts` for each sequence.
Limits step_limits(const ModelConfig& config, const LoadOptions& options, RunsOn where, int most_drafts = 0,
                   int stages = 1);

}  // namespace anywarp
