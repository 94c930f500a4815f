// Decode attention (one new token for each sequence), with the head norms, RoPE and the cache write fused.
//
// The query heads that share a key head are the rows of one tile, and each team takes 16 keys of a block. The grid is
// splits x (key heads x tiles of query heads) x parts (see KeyPart). It is the same at every length, so that a graph
// can replay it: a short sequence leaves splits idle, and the last split to finish merges the others. Constants: those
// of key_block.h.
#include "kernels/gpu/attention/key_block.h"

namespace anywarp {

constexpr int kWarps = kThreads / kWarpSize;
constexpr int kHeadTiles = (kGroup + kTile - 1) / kTile;
constexpr int kRows = kGroup < kTile ? kGroup : kTile;
constexpr int kRun = kHeadDim % 4 == 0 ? 4 : 2;
constexpr int kRowRuns = kHeadDim / kRun;
// Without asynchronous copies, keys and values wait in registers. So they can take turns in one buffer, and two blocks
// fit into 64 KiB. Unless they are codes, they take turns in the registers too.
constexpr int kBuffers = AW_USE_ASYNC_COPY ? 2 : 1;
constexpr bool kInTurns = !AW_USE_ASYNC_COPY && !kQuantized;
static_assert(kKeys == kTeams * kTile, "a team takes one tile of keys");

// One query head's attention over some of the keys.
struct alignas(16) Partial {
  float out[kDim];  // not yet divided by the total
  float peak;
  float total;
};

struct Shared {
  Element queries[kTile][kRowPitch];
  Element fresh[2][kRowPitch];  // the new token's key and value
  union {
    Element cached[kBuffers][kKeys][kRowPitch];  // keys, values
    Partial of_team[kTeams][kRows];
  };
};

// Which heads a block works on.
struct Heads {
  int kv_head;
  int first;
  int count;
};

// Fills shared.queries, and in the block that holds the new token also shared.fresh and the cache.
AW_DEVICE void prepare_token(Shared& shared, const AttentionArguments& args, int token, Heads heads, int cache_slot) {
  constexpr int kNewRows = kRows + (kWritesCache ? 2 : 0);
  constexpr int kRounds = (kNewRows + kWarps - 1) / kWarps;
  const auto head_of = [&](int row) {
    return row < kRows || !kWritesCache ? heads.first + smaller(row, heads.count - 1)
                                        : kHeads + smaller(row - kRows, 1) * kKvHeads + heads.kv_head;
  };
  Head angles, loaded[kRounds];
  angles.load_angles(args, token);
  AW_UNROLL
  for (int i = 0; i < kRounds; ++i) loaded[i].load(args, token, head_of(i * kWarps + warp_index()));
  AW_UNROLL
  for (int i = 0; i < kRounds; ++i) {
    const int row = i * kWarps + warp_index();
    loaded[i].prepare(args, head_of(row), angles);
    if (row >= kNewRows) continue;
    if (row >= kRows && cache_slot >= 0) loaded[i].store_in_cache(args, cache_slot, head_of(row));
    if (kQuantized && row >= kRows) loaded[i].round_as_cached(args, head_of(row));
    loaded[i].store(row < kRows ? shared.queries[row] : shared.fresh[row - kRows]);
  }
}

// Merges kRun columns of `count` partial results that lie kRows apart. They are loaded kBatch at a time, to hide
// latency.
template <int kBatch>
struct Merged {
  float out[kRun] = {};
  float peak = -1e30f;
  float total = 0;

  AW_DEVICE Merged(const Partial* partials, int count, int col) {
    AW_NO_UNROLL
    for (int first = 0; first < count; first += kBatch) {
      float outs[kBatch][kRun], stats[kBatch][2];
      float largest = peak;
      AW_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const Partial& partial = partials[smaller(first + i, count - 1) * kRows];
        load_run(outs[i], partial.out + col);
        load_run(stats[i], &partial.peak);
        largest = fmaxf(largest, stats[i][0]);
      }
      const float shrink = exp2_fast(peak - largest);
      peak = largest;
      total *= shrink;
      AW_UNROLL
      for (float& value : out) value *= shrink;
      AW_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const float weight = first + i < count ? exp2_fast(stats[i][0] - peak) : 0.0f;
        total += weight * stats[i][1];
        AW_UNROLL
        for (int j = 0; j < kRun; ++j) out[j] += weight * outs[i][j];
      }
    }
  }

  AW_DEVICE void store_result(const AttentionArguments& args, int head, Element* to, const float* gates) {
    if constexpr (kSinks) total += sink_weight(args, head, peak);
    AW_UNROLL
    for (float& value : out) value = __fdividef(value, total);
    if constexpr (kGated) {
      AW_UNROLL
      for (int i = 0; i < kRun; ++i) out[i] *= sigmoid(gates[i]);
    }
    store_run(to, out);
  }
};

AW_DEVICE void publish(Partial (&to)[kRows], OnlineSoftmax<1, kSliceTiles>& softmax) {
  softmax.sum_totals();
  AW_UNROLL
  for (int i = 0; i < kTileShare; ++i) {
    if (Unit::row(i) >= kRows) continue;
    Partial& partial = to[Unit::row(i)];
    AW_UNROLL
    for (int n = 0; n < kSliceTiles; ++n) partial.out[slice_start() + softmax.col(n, i)] = softmax.out[0][n].share[i];
    if (slice_start() + Unit::col(i) == 0) {
      partial.peak = softmax.peak[0][Unit::row_slot(i)];
      partial.total = softmax.total[0][Unit::row_slot(i)];
    }
  }
}

// Read where it is needed, to save registers.
AW_DEVICE KeyPart own_part(const AttentionArguments& args) {
  return args.key_parts != nullptr ? args.key_parts[block_z()] : KeyPart{block_z(), 0, 1, block_z()};
}

AW_KERNEL attention_decode(const AttentionArguments args) {
  release_next_kernel();
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  const int token = own_part(args).sequence;  // decoding sequences come first, so sequence i holds token i
  const int split = own_part(args).index * grid_x() + block_x();
  const SequenceSpan sequence = args.sequences[token];
  const int position = sequence.cached;
  const int start = window_start(position), first_block = start / kKeys, last_block = position / kKeys;
  const int splits = smaller(own_part(args).count * grid_x(), last_block - first_block + 1);
  if (split >= splits) return;
  const int in_group = block_y() % kHeadTiles * kTile, kv_head = block_y() / kHeadTiles;
  const Heads heads = {kv_head, kv_head * kGroup + in_group, smaller(kRows, kGroup - in_group)};

  const int end = kWritesCache ? position : position + 1;  // of the positions that are in the cache
  const auto block_at = [&](int index) { return KeyBlock(args, sequence, index * kKeys, start, end); };
  KeyBlock block = block_at(first_block + split);
  Fetch<> fetches[2];
  const auto buffer = [&](int part) -> auto& { return shared.cached[part % kBuffers]; };
  const auto fetch = [&](int part) { fetches[part].start(buffer(part)[0], args, block, kv_head, part); };
  fetch(kKeyPart);
  if (!kInTurns) fetch(kValuePart);
  // Read a step ahead, so that no fetch of codes waits for the page table.
  int next_page = kQuantized ? block_at(first_block + split + splits).pages[0] : 0;
  for (int i = thread_index(); i < (kTile - kRows) * kDim; i += kThreads)
    shared.queries[kRows + i / kDim][i % kDim] = Element{};
  const int cache_slot = (last_block - first_block) % splits == split && in_group == 0 ? args.cache_slots[token] : -1;
  await_previous_kernel();
  prepare_token(shared, args, token, heads, cache_slot);

  OnlineSoftmax<1, kSliceTiles> softmax;
  const int warp_key = team_index() * kTile;
  AW_NO_UNROLL
  for (int index = first_block + split; index <= last_block; index += splits) {
    const int seen = position + 1 - index * kKeys;  // keys of this block that the token sees, if under kKeys
    const bool more = index + splits <= last_block;
    // Fills the buffers with the parts from `first` on.
    const auto land = [&](int first) {
      AW_UNROLL
      for (int part = first; part < first + kBuffers; ++part) {
        fetches[part].finish(buffer(part)[0], args, part);
        if (kBuffers == 2 && kQuantized && more) fetch(part);  // as soon as its registers are free
      }
      if (kQuantized && first == kKeyPart) next_page = block_at(index + 2 * splits).pages[0];
      if (index == last_block) {
        await_copies<0>();
        barrier();
        for (int i = thread_index(); kWritesCache && i < kBuffers * kDim; i += kThreads)
          shared.cached[i / kDim][seen - 1][i % kDim] = shared.fresh[first + i / kDim][i % kDim];
      }
      await_copies<1>();
      barrier();
      // On some cards a barrier waits for all loads, so these start after it.
      if (kBuffers == 1 && (more || (kInTurns && first == kKeyPart))) fetch(kInTurns ? 1 - first : first);
    };
    const KeyBlock next = kQuantized || more ? block_at(index + splits) : block;
    if (!kInTurns) block = next;
    if (kQuantized) block.pages[0] = next_page;
    land(kKeyPart);
    if (kInTurns) block = next;
    Tile scores[1][1] = {};
    multiply<kDim>(scores, shared.queries[0], buffer(kKeyPart)[warp_key]);
    AW_UNROLL
    for (int i = 0; i < kTileShare; ++i) {
      if (warp_key + Unit::col(i) >= seen) scores[0][0].share[i] = -infinity();
      if (kWindow > 0 && index * kKeys + warp_key + Unit::col(i) < start) scores[0][0].share[i] = -infinity();
    }
    softmax.weigh(scores, args.scale);

    if constexpr (kBuffers == 1) {
      barrier();
      land(kValuePart);
    } else if constexpr (!kQuantized) {
      await_copies<0>();
      barrier();
      if (more) fetch(kKeyPart);
    }
    softmax.add_values(scores, buffer(kValuePart)[warp_key] + slice_start());
    barrier();
    if (kBuffers == 2 && !kQuantized && more) fetch(kValuePart);
  }
  publish(shared.of_team[team_index()], softmax);
  barrier();

  const KeyPart own = own_part(args);
  const int group = own.sequence * grid_y() + block_y();
  Partial* of_split =
      reinterpret_cast<Partial*>(args.partials) + (own.before * grid_y() + block_y() * own.count) * grid_x() * kRows;
  Element* out = static_cast<Element*>(args.out) + (i64(own.sequence) * kHeads + heads.first) * kHeadDim;
  const auto gates_of = [&](int run) {
    return input_of(args, own.sequence, heads.first + run / kRowRuns) + kHeadDim + run % kRowRuns * kRun;
  };
  for (int run = thread_index(); run < heads.count * kRowRuns; run += kThreads) {
    const int row = run / kRowRuns, col = run % kRowRuns * kRun;
    Merged<kTeams> merged(&shared.of_team[0][row], kTeams, col);
    if (splits == 1) {
      merged.store_result(args, heads.first + row, out + run * kRun, gates_of(run));
      continue;
    }
    Partial& partial = of_split[split * kRows + row];
    store_run(partial.out + col, merged.out);
    if (col == 0) store_run(&partial.peak, {merged.peak, merged.total});
  }
  if (splits == 1 || !arrives_last(args.counters + group, splits)) return;
  for (int run = thread_index(); run < heads.count * kRowRuns; run += kThreads) {
    Merged<12>(of_split + run / kRowRuns, splits, run % kRowRuns * kRun)
        .store_result(args, heads.first + run / kRowRuns, out + run * kRun, gates_of(run));
  }
}

}  // namespace anywarp
