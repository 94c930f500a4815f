// GPTQ and AWQ store a matrix transposed, so a few of its rows are a few bytes of every stored line. Asking the file
// for each would take a system call for every 16 bytes. Instead, wide strips are read once and shared between threads.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "formats/tensor_index.h"

namespace anywarp::packed {

class StripCache {
 public:
  // Of each line. At a power of two, a walk down the lines would keep hitting one set of the processor's cache.
  static constexpr int64_t kStripBytes = 4096 + 64;

  explicit StripCache(int64_t most_bytes = 256 << 20) : most_bytes_(most_bytes) {}

  // Bytes [first, first + count) of each line of a two-dimensional tensor: [lines, count]. Safe from many threads.
  std::vector<uint8_t> read(const IndexedTensor& tensor, int64_t first, int64_t count);

  // A strip is dropped once all of it has been read, or to stay within the limit.
  int64_t bytes_held() const;

 private:
  class Strip;

  std::shared_ptr<Strip> claim(const IndexedTensor& tensor, int64_t start, int64_t count);

  int64_t most_bytes_;
  mutable std::mutex mutex_;
  std::list<std::shared_ptr<Strip>> strips_;  // the last used first
  int64_t bytes_held_ = 0;
};

}  // namespace anywarp::packed
