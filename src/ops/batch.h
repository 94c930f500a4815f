#pragma once

#include <span>
#include <vector>

#include "kernels/shared/batch.h"
#include "kernels/shared/sampling.h"
#include "tensor/tensor.h"

namespace anywarp::ops {

constexpr int64_t mask_words(int64_t vocabulary) { return (vocabulary + 31) / 32; }

// One sequence's part of a step.
struct BatchItem {
  std::vector<int32_t> tokens;  // ids, or last_token_of() a slot
  int cached = 0;               // positions before them
  std::vector<int32_t> pages;  // a table that covers cached + tokens. With several cache groups, one each, equally long
  int logit_rows = 0;          // of the last tokens
  SamplingRow sampling{};      // of the first of those rows; each next one is a position further
  StateRows state{};           // of recurrent layers

  // As RowExtras describes them.
  std::vector<uint32_t> mask;
  std::span<const LogitBias> biases;
  int alternatives = -1;
  std::span<const int32_t> scored;  // empty, or a token for each row

  bool has_extras() const { return logit_rows > 0 && (!mask.empty() || !biases.empty() || alternatives >= 0); }
};

// A flat run of tokens from many sequences, single tokens first. Tensors are int32, on the device.
struct Batch {
  std::vector<SequenceSpan> spans;
  std::vector<SamplingRow> sampling;
  std::vector<RowExtras> extras;  // for every row, or empty if none has any
  int tokens = 0;
  int decoding = 0;  // leading sequences of one token

  Tensor token_ids;    // [tokens]
  Tensor positions;    // [tokens]
  Tensor cache_slots;  // [tokens]
  Tensor logit_rows;   // the tokens whose logits are wanted
  Tensor device_spans;
  Tensor state_rows;  // StateRows, for each sequence
  Tensor device_sampling;
  Tensor device_extras;
  Tensor page_table;  // the lists of the extras follow it
};

// Carries each step's batch to the device in one copy. Where its parts lie depends only on the counts of sequences,
// tokens and logit rows, so a replayed graph finds them. Two batches may be in flight.
class BatchBuffer {
 public:
  explicit BatchBuffer(Device& device) : storage_(std::make_shared<Storage>(device)) {}

  static int64_t bytes_for(int64_t sequences, int64_t tokens, int64_t logit_rows, int64_t pages, int64_t vocabulary,
                           int64_t groups = 1);
  void allocate(int64_t bytes);

  // A batch for each cache group. They differ in their spans and their cache slots.
  std::vector<Batch> upload(std::span<const BatchItem> items, int64_t groups);
  Batch upload(std::span<const BatchItem> items) { return std::move(upload(items, 1)[0]); }

 private:
  std::shared_ptr<Storage> storage_;
  std::array<std::shared_ptr<std::byte>, 2> staging_;
  int current_ = 0;
};

}  // namespace anywarp::ops
