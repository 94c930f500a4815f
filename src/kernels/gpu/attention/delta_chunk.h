// The chunked form of the gated delta rule. With M a head's memory before a chunk, as [values][keys]:
//
//   [errors, recalled] = [values, 0] + M probes
//   changes            = errors solver
//   recalled          += changes scores
//   M                  = decay M + changes keys
//
// Nothing on the right but M depends on earlier chunks, so delta_prepare makes all of it at once, and delta_scan is
// left with four matmuls a chunk. Constants: those of delta_heads.h, Element and kChunk.
#pragma once

#include "kernels/gpu/attention/delta_heads.h"
#include "kernels/gpu/tile.h"

namespace anywarp {

// Laid out as the matmuls need them in shared memory, so that one contiguous copy fetches them.
struct alignas(16) ChunkFactors {
  Element probes[kKeyDim][kPitch<Element, 2 * kChunk>];  // negated keys, then queries, decayed from the chunk's start
  Element solver[kChunk][kPitch<Element, kChunk>];
  Element scores[kChunk][kPitch<Element, kChunk>];
  Element keys[kChunk][kPitch<Element, kKeyDim>];  // decayed to the chunk's end
  float decay;
};

struct Chunk {
  ChunkFactors factors;
  Element values[kValueDim][kChunk];
};
static_assert(sizeof(Chunk) == kChunkBytes, "the host and the kernel disagree on the size of a chunk");

// For sequence block_z(). Each sequence may end in a short chunk, so each starts one chunk further on than its tokens
// alone would say.
AW_DEVICE Chunk& chunk_of(const DeltaArguments& args, const SequenceSpan& sequence, int chunk, int head) {
  const int first = sequence.first_token / kChunk + block_z();
  return static_cast<Chunk*>(args.chunks)[i64(first + chunk) * kValueHeads + head];
}

}  // namespace anywarp
