#pragma once

#include "device/ranks/peers.h"
#include "engine/schedule/scheduler.h"
#include "models/weights.h"

namespace anywarp {

// As aw_model_options describes them.
struct LoadOptions {
  std::string device = "auto";
  std::string dtype = "auto";
  int threads = 0;
  int max_model_len = 0;
  int max_num_seqs = 0;
  float gpu_memory_utilization = 0;
  bool random_weights = false;
  std::optional<std::string> quantize;
  int64_t kv_cache_memory_bytes = 0;
  int max_num_batched_tokens = 0;
  std::string experts = "auto";
  std::optional<std::vector<MemoryNode>> memory_nodes;  // in place of the machine's, for tests
  Weights::Progress progress = [](int64_t, int64_t) {};
  int tensor_parallel_size = 1;
  std::optional<MpiHandles> mpi;
  ops::Collectives* collectives = nullptr;  // which a rank sets for itself
};

// Of a family that we run.
std::unique_ptr<Checkpoint> find_checkpoint(const fs::path& path, bool random_weights);

void check_options(const LoadOptions& options);

// find_checkpoint(), once the options are known to be sound and to suit the model. It quantises if they ask.
std::unique_ptr<Checkpoint> check_and_open(const fs::path& path, const LoadOptions& options);

// check_and_open(), cut down to what one of the options' ranks holds.
std::unique_ptr<Checkpoint> open_share(const fs::path& path, const LoadOptions& options, int rank);

enum class RunsOn { kCpu, kGpu, kBoth };

// What one step may hold.
Limits step_limits(const ModelConfig& config, const LoadOptions& options, RunsOn where);

}  // namespace anywarp
