#pragma once

#include "device/discovery.h"
#include "engine/runner.h"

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
  Weights::Progress progress = [](int64_t, int64_t) {};
};

// A model on its device, ready to run. Files, shapes, hardware and memory are all checked before a weight is read,
// and kernels compile while the weights load.
struct LoadedModel {
  LoadedModel(const fs::path& path, const LoadOptions& options);

  const ModelConfig& config() const { return checkpoint->config(); }
  Device& device() const { return *opened.device; }
  int64_t cache_bytes() const { return runner.page_bytes() * limits.pages; }

  const Stopwatch clock;
  const std::unique_ptr<Checkpoint> checkpoint;
  const OpenedDevice opened;
  Limits limits;
  Weights weights;
  const Decoder decoder;
  Runner runner;
  double load_seconds = 0;
};

// Of a family that we run.
std::unique_ptr<Checkpoint> find_checkpoint(const fs::path& path, bool random_weights);

void check_options(const LoadOptions& options);

// find_checkpoint(), once the options are known to be sound and to suit the model. It quantises if they ask.
std::unique_ptr<Checkpoint> check_and_open(const fs::path& path, const LoadOptions& options);

// What one step may hold on a device of that kind.
Limits step_limits(const ModelConfig& config, const LoadOptions& options, bool on_gpu);

}  // namespace anywarp
