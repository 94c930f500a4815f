// A flat batch and the paged cache, as the host and every kernel see them. Written in the GPU dialect: no includes.
#pragma once

namespace anywarp {

constexpr int kPageTokens = 32;

// The cache stores heads padded with zeros to whole matrix tiles.
constexpr int kHeadAlignment = 16;
constexpr int kMaxHeadDim = 256;
constexpr int kWideHeadDim = 512;   // the one larger size that ordinary attention takes
constexpr int kMaxLatentDim = 640;  // of latent attention: the rank and the rotary part together

// One sequence's part of a batch. Each token sees the cached positions and the batch's up to its own.
struct SequenceSpan {
  int first_token;  // in the batch
  int token_count;
  int cached;      // positions already in the cache, so also the position of the first token
  int first_page;  // position p lies in page page_table[first_page + p / kPageTokens]
};

// Decode gives the same number of blocks to each part of a sequence's keys. Most sequences are one part. The longest
// have several, or they would hold up the step.
struct KeyPart {
  int sequence;
  int index;
  int count;   // of the sequence's parts. 0 if this one is spare
  int before;  // the parts of all earlier sequences
};
constexpr int kMaxPartedSequences = 256;

// The rows of a recurrent layer's states that a sequence goes on from, unless it starts here, and leaves its state in.
struct StateRows {
  int from;
  int to;
};

}  // namespace anywarp
