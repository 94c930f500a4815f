// Convolves one head of a chunk of a prompt, and works out its factors. The grid is heads x chunks x sequences, and a
// block has a warp for every 16 queries or keys. Constants: those of delta_chunk.h.
#include "kernels/gpu/attention/delta_chunk.h"

namespace anywarp {

constexpr int kRun = sizeof(Vector) / sizeof(Element);
static_assert(kThreads / kWarpSize * kTile == 2 * kChunk, "a warp takes one tile of rows");

// Rows are the chunk's queries and then its keys.
struct Shared {
  Element rows[2 * kChunk][kPitch<Element, kKeyDim>];
  float overlaps[2 * kChunk][kChunk + 1];  // with each key, decayed from its token to the row's; 0 for later keys
  float scales[2 * kChunk];                // to unit length
  float strengths[kChunk];
  float steps[kChunk];       // base-2 logarithms of each token's decay
  float log_decays[kChunk];  // and of that from the chunk's start
};

// Tokens past the sequence's end become zero.
AW_DEVICE void convolve(float (&mixed)[kChunk], const DeltaArguments& args, const SequenceSpan& sequence, int state,
                        int channel) {
  float inputs[kChunk + kTaps - 1], weights[kTaps];
  const int first = block_y() * kChunk;
  AW_UNROLL
  for (int i = 0; i < kChunk + kTaps - 1; ++i) {
    const int at = smaller(first + i - (kTaps - 1), sequence.token_count - 1);
    if (i >= kTaps - 1 || at >= 0) {
      inputs[i] = row_of(args, sequence.first_token + at)[channel];
    } else {
      inputs[i] = sequence.cached + at >= 0 ? past_input(args, state, sequence.cached + at)[channel] : 0.0f;
    }
  }
  AW_UNROLL
  for (int tap = 0; tap < kTaps; ++tap) weights[tap] = args.taps[tap * kChannels + channel];
  AW_UNROLL
  for (int i = 0; i < kChunk; ++i) {
    float sum = 0;
    AW_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) sum += weights[tap] * inputs[i + tap];
    mixed[i] = first + i < sequence.token_count ? silu(sum) : 0.0f;
  }
}

// The block writes rows of kCols, in runs.
template <int kRows, int kCols, int kRowPitch, class Value>
AW_DEVICE void write_rows(Element (&to)[kRows][kRowPitch], Value value) {
  for (int at = thread_index() * kRun; at < kRows * kCols; at += kThreads * kRun) {
    float run[kRun];
    AW_UNROLL
    for (int i = 0; i < kRun; ++i) run[i] = value(at / kCols, at % kCols + i);
    store_run(&to[at / kCols][at % kCols], run);
  }
}

AW_DEVICE void store_row(Element* to, const float (&row)[kChunk]) {
  AW_UNROLL
  for (int first = 0; first < kChunk; first += kRun) {
    float run[kRun];
    AW_UNROLL
    for (int i = 0; i < kRun; ++i) run[i] = row[first + i];
    store_run(to + first, run);
  }
}

// What the error of one token adds to the change of each, by forward substitution.
AW_DEVICE void solve(Element* to, const Shared& shared, int token) {
  float shares[kChunk];
  AW_UNROLL
  for (int i = 0; i < kChunk; ++i) {
    float sum = i == token ? 1.0f : 0.0f;
    AW_UNROLL
    for (int j = 0; j < i; ++j) sum -= shared.overlaps[kChunk + i][j] * shares[j];
    shares[i] = shared.strengths[i] * sum;
  }
  store_row(to, shares);
}

AW_KERNEL delta_prepare(const DeltaArguments args) {
  begin_kernel();
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  const SequenceSpan sequence = args.sequences[args.first_sequence + block_z()];
  const int head = block_x(), first = block_y() * kChunk, own = thread_index();
  if (first >= sequence.token_count) return;
  Chunk& chunk = chunk_of(args, sequence, block_y(), head);

  if (own < kChunk) {
    const bool exists = first + own < sequence.token_count;
    const float* row = row_of(args, sequence.first_token + (exists ? first + own : 0));
    shared.strengths[own] = exists ? strength_of(row, head) : 0.0f;
    // A smaller decay leaves nothing anyway, and differences of larger sums would lose precision.
    shared.steps[own] = exists ? fmaxf(log_decay_of(args, row, head), -32.0f) : 0.0f;
  }
  const int state = args.state_rows[args.first_sequence + block_z()].from;
  AW_NO_UNROLL
  for (int index = own; index < 2 * kKeyDim + kValueDim; index += kThreads) {
    float mixed[kChunk];
    convolve(mixed, args, sequence, state, channel_of(head, 0, index));
    if (index >= 2 * kKeyDim) {
      store_row(chunk.values[index - 2 * kKeyDim], mixed);
      continue;
    }
    AW_UNROLL
    for (int i = 0; i < kChunk; ++i)
      shared.rows[index / kKeyDim * kChunk + i][index % kKeyDim] = from_float<Element>(mixed[i]);
  }
  barrier();

  if (own < 2 * kChunk) {
    float squares = 0, log_decay = 0;
    for (int col = 0; col < kKeyDim; col += kRun) {
      float run[kRun];
      load_run(run, &shared.rows[own][col]);
      AW_UNROLL
      for (float value : run) squares += value * value;
    }
    shared.scales[own] = inverse_length(squares) * (own < kChunk ? rsqrtf(float(kKeyDim)) : 1.0f);
    for (int i = 0; i < kChunk; ++i) log_decay += i <= own ? shared.steps[i] : 0.0f;
    if (own < kChunk) shared.log_decays[own] = log_decay;
  }
  barrier();

  Tile overlaps[1][kChunk / kTile] = {};
  multiply<kKeyDim>(overlaps, shared.rows[warp_index() * kTile], shared.rows[kChunk]);
  AW_UNROLL
  for (int i = 0; i < kChunk / kTile * kTileShare; ++i) {
    const int row = warp_index() * kTile + Unit::row(i % kTileShare), token = row % kChunk;
    const int key = i / kTileShare * kTile + Unit::col(i % kTileShare);
    const float decay = key <= token ? exp2_fast(shared.log_decays[token] - shared.log_decays[key]) : 0.0f;
    shared.overlaps[row][key] =
        overlaps[0][i / kTileShare].share[i % kTileShare] * shared.scales[row] * shared.scales[kChunk + key] * decay;
  }
  barrier();

  ChunkFactors& factors = chunk.factors;
  const float whole = shared.log_decays[kChunk - 1];
  if (own == 0) factors.decay = exp2f(whole);
  if (own < kChunk) solve(factors.solver[own], shared, own);
  write_rows<kChunk, kChunk>(factors.scores, [&](int key, int token) { return shared.overlaps[token][key]; });
  write_rows<kChunk, kKeyDim>(factors.keys, [&](int key, int col) {
    return to_float(shared.rows[kChunk + key][col]) *
           (shared.scales[kChunk + key] * exp2_fast(whole - shared.log_decays[key]));
  });
  write_rows<kKeyDim, 2 * kChunk>(factors.probes, [&](int col, int probe) {
    const int row = probe ^ kChunk;
    const float scale = shared.scales[row] * exp2_fast(shared.log_decays[probe % kChunk]);
    return to_float(shared.rows[row][col]) * (probe < kChunk ? -scale : scale);
  });
}

}  // namespace anywarp
