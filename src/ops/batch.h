#pragma once

#include <span>
#include <vector>

#include "kernels/shared/batch.h"
#include "kernels/shared/sampling.h"
#include "tensor/tensor.h"

namespace anywarp::ops {

// One sequence's part of a step.
struct BatchItem {
  std::vector<int32_t> tokens;  // ids, or last_token_of() a slot
  int cached = 0;               // positions before them
  std::vector<int32_t> pages;   // covering cached + tokens
  int logit_rows = 0;           // of the last tokens
  SamplingRow sampling{};       // for each of those rows
};

// A flat run of tokens from many sequences, single tokens first. Tensors are int32, on the device.
struct Batch {
  std::vector<SequenceSpan> spans;
  std::vector<SamplingRow> sampling;
  int tokens = 0;
  int decoding = 0;  // leading sequences of one token

  Tensor token_ids;    // [tokens]
  Tensor positions;    // [tokens]
  Tensor cache_slots;  // [tokens]
  Tensor logit_rows;   // the tokens whose logits are wanted
  Tensor device_spans;
  Tensor device_sampling;
  Tensor page_table;
};

// Carries each step's batch to the device in one copy. Where its parts lie depends only on the counts of sequences,
// tokens and logit rows, so a replayed graph finds them. Two batches may be in flight.
class BatchBuffer {
 public:
  explicit BatchBuffer(Device& device) : storage_(std::make_shared<Storage>(device)) {}

  static int64_t bytes_for(int64_t sequences, int64_t tokens, int64_t logit_rows, int64_t pages);
  void allocate(int64_t bytes);

  Batch upload(std::span<const BatchItem> items);

 private:
  std::shared_ptr<Storage> storage_;
  std::array<std::shared_ptr<std::byte>, 2> staging_;
  int current_ = 0;
};

}  // namespace anywarp::ops
