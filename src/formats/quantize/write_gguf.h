#pragma once

#include <functional>
#include <map>

#include "device/cpu/thread_pool.h"
#include "formats/quantize/quantizing_checkpoint.h"

namespace anywarp::gguf {

struct Written {
  int64_t bytes = 0;
  int64_t parameters = 0;
  std::map<std::string, int> tensors;  // how many of each type
};

// Writes the tensors that were expected of `checkpoint` as a NewFile, a few rows to a thread at a time. keys_of() tells
// of `metadata`. `progress` hears bytes written and bytes in all, and may throw to give up.
Written write(const QuantizingCheckpoint& checkpoint, const fs::path& path, std::string_view metadata, ThreadPool& pool,
              const std::function<void(int64_t, int64_t)>& progress);

}  // namespace anywarp::gguf
