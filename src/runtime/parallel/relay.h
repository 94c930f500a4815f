#pragma once

#include "runtime/stages.h"

namespace anywarp {

// Holds what passes from one stage of a pipeline to the next, and moves it between the device and the host. It is one
// block, whose layout depends only on the number of tokens. So it is one copy, and a replayed graph finds its parts.
//
// Only a stage's first rank meets the other stages. It gives the rest of its ranks what it gets.
class Relay {
 public:
  struct Parts {
    Carried carried;
    Taps taps;  // only the first rank has them
  };

  Relay(Device& device, const ModelConfig& config, const Sharding& sharding, const Limits& limits);

  int64_t bytes() const { return storage_->bytes(); }
  void allocate(const Limits& limits);

  Parts parts(int64_t tokens) const { return lay_out(tokens).parts; }
  // On the first stage: fills them from the embedding's results.
  void fill(const Carried& from) const;

  // Queues the upload of what give() returned on the stage before. Other ranks than the first pass nothing.
  void take(std::span<const std::byte> payload, int64_t tokens) const;
  // Waits for the device. The result is valid until its step has left the pipeline.
  std::span<const std::byte> give(int64_t tokens);

 private:
  struct Layout {
    Parts parts;
    int64_t carried_bytes = 0;  // before the taps
    int64_t bytes = 0;
  };

  Layout lay_out(int64_t tokens) const;

  const ModelConfig& config_;
  const Sharding& sharding_;
  std::shared_ptr<Storage> storage_;
  std::vector<std::shared_ptr<std::byte>> outboxes_;  // one for each step that may be in flight
  size_t given_ = 0;
};

}  // namespace anywarp
