#pragma once

#include <span>
#include <vector>

#include "core/image.h"
#include "kernels/shared/batch.h"
#include "kernels/shared/sampling.h"
#include "tensor/tensor.h"

namespace anywarp::ops {

constexpr int64_t mask_words(int64_t vocabulary) { return (vocabulary + 31) / 32; }

constexpr int kPositionAxes = 3;  // time, row and column

// Some of an item's tokens that stand for an image.
struct ImageRun {
  int token = 0;  // the first, among the item's
  int count = 0;
  int skipped = 0;  // the image's tokens before them
  std::shared_ptr<const Image> image;
};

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

  // A decoding sequence may add drafts to its one token. Each token then has a logit row, and leaves a state of its
  // own.
  int drafts = 0;
  std::vector<int> draft_states;  // where each draft's state goes. Empty without recurrent layers

  // For a draft head, which reads each token's hidden state beside the token that follows.
  int32_t next_token = 0;  // after a prompt's chunk
  int previous_row = 0;    // of the sequence's latest accepted token, in the batch before this one

  std::vector<ImageRun> images;
  // Where positions have several axes, an item with images has [tokens, kPositionAxes] of them. In any other item, a
  // token's position is its index in the sequence plus the shift.
  std::vector<int32_t> axis_positions;
  int position_shift = 0;

  int position(int token, int axis = 0) const {
    return axis_positions.empty() ? cached + token + position_shift : axis_positions[token * kPositionAxes + axis];
  }
  int document_tokens = 0;  // for a cross-encoder: the last tokens, which have the second token type

  bool decodes() const { return std::ssize(tokens) == 1 + drafts; }
  bool penalizes_drafts() const { return drafts > 0 && has_penalties(sampling); }
  bool has_extras() const {
    return logit_rows > 0 && (!mask.empty() || !biases.empty() || alternatives >= 0 || penalizes_drafts());
  }
  StateRows state_at(int token) const;
};

// A flat run of tokens from many sequences: single tokens, then those with drafts, then prompts. A draft is a sequence
// of one token here, with the pages of the token before it. So the kernels of decode compute it, as they would in a
// step of its own. Tensors are int32, on the device.
struct Batch {
  std::vector<SequenceSpan> spans;
  std::vector<SamplingRow> sampling;
  std::vector<RowExtras> extras;  // for every row, or empty if none has any
  int tokens = 0;
  int decoding = 0;     // leading sequences of one token
  int drafts = 0;       // among those
  int first_draft = 0;  // the token at which the drafts start, or `decoding`

  Tensor token_ids;       // [tokens]
  Tensor next_ids;        // [tokens]: the id that follows each, or last_token_of() the logit row that draws it
  Tensor positions;       // [tokens]
  Tensor cache_slots;     // [tokens]
  Tensor no_slots;        // [tokens], all -1. Only with drafts
  Tensor logit_rows;      // the tokens whose logits are wanted
  Tensor axis_positions;  // [tokens, kPositionAxes]. Only if an item has them; `positions` are then the first axis
  Tensor device_spans;
  Tensor key_parts;   // of the sequences that decode, unless those are very few or over kMaxPartedSequences
  Tensor state_rows;  // StateRows, for each sequence
  Tensor device_sampling;
  Tensor device_extras;
  Tensor page_table;  // the lists of the extras follow it
};

// Of sequences that decode, longest first. How many there are depends only on the number of sequences.
std::vector<KeyPart> divide_keys(std::span<const SequenceSpan> sequences);

// Carries each step's batch to the device in one copy. Where its parts lie depends only on the counts of sequences,
// tokens and logit rows, and on whether it has drafts. So a replayed graph finds them.
class BatchBuffer {
 public:
  explicit BatchBuffer(Device& device) : storage_(std::make_shared<Storage>(device)) {}

  static int64_t bytes_for(int64_t sequences, int64_t tokens, int64_t logit_rows, int64_t pages, int64_t vocabulary,
                           int64_t groups = 1);
  void allocate(int64_t bytes, int batches_in_flight = 2);

  // A batch for each cache group. They differ in their spans and their cache slots.
  std::vector<Batch> upload(std::span<const BatchItem> items, int64_t groups);
  Batch upload(std::span<const BatchItem> items) { return std::move(upload(items, 1)[0]); }

 private:
  std::shared_ptr<Storage> storage_;
  std::vector<std::shared_ptr<std::byte>> staging_;
  size_t uploads_ = 0;
};

}  // namespace anywarp::ops
