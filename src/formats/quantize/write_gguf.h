#pragma once

#include <functional>
#include <map>

#include "device/cpu/thread_pool.h"
#include "formats/quantize/header.h"
#include "formats/quantize/quantizing_checkpoint.h"
#include "formats/quantize/target.h"

namespace anywarp::gguf {

struct Written {
  int64_t bytes = 0;
  int64_t parameters = 0;
  std::map<std::string, int> tensors;  // how many of each type
};

// What the file says beside the weights.
struct Description {
  Keys keys;
  Tables tables;
  std::function<void(Target&)> place;  // may be empty
  // These three are as in TensorLayout.
  int paired_head_dim = 0;
  int experts = 0;
  TensorLayout::Latent latent;
  // Gets a name by which the file can be read, once it has its header but before it has its weights. It may throw.
  std::function<void(const fs::path&)> check;
};

// Writes the tensors that were expected of `checkpoint` as a NewFile, a few rows to a thread at a time. `progress`
// hears bytes written and bytes in all, and may throw to give up.
Written write(const QuantizingCheckpoint& checkpoint, const Description& description, const fs::path& path,
              ThreadPool& pool, const std::function<void(int64_t, int64_t)>& progress);

}  // namespace anywarp::gguf
