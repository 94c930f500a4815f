// What a warp of group_loop.h does with its sums: adds those of the blocks that shared the tile, and stores the result.
// Constants: those of group_work.h, and kScale.
#pragma once

#include "kernels/gpu/gemm/group_work.h"

namespace anywarp {

// A Tile's rows are rows of the weight, and its columns are tokens.
using Totals = Tile[kRowTiles][kTokenTiles];

// The blocks `first` to `last` each have some steps of one tile. No block waits for another: the last warp to finish
// its part adds up all the parts, or else group_fixup.h does. They add in the order of the columns, so the result does
// not depend on timing.
class SharedTile {
 public:
  const int first;
  const int last;

  AW_DEVICE SharedTile(const LinearArguments& args, int split_tile)
      : first(split_tile * kSteps / args.block_steps),
        last(((split_tile + 1) * kSteps - 1) / args.block_steps),
        args_(args),
        tile_(split_tile) {}

  // Of a thread's four sums. A block has two places: for the tile that it starts in, and for the one that it ends in.
  AW_DEVICE float* place(int block, int quad) const {
    const int index = 2 * block + (block * args_.block_steps < tile_ * kSteps ? 1 : 0);
    return args_.partials + (index * kQuads * kQuadPitch + thread_index() * 4) + quad * kQuadPitch;
  }

  AW_DEVICE void store_part(Totals& totals, int tokens) const {
    AW_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      float* const own = quad_of(totals, quad);
      if (quad / 2 % kTokenTiles * kTile < tokens) store_run(place(block_x(), quad), {own[0], own[1], own[2], own[3]});
      own[0] = own[1] = own[2] = own[3] = 0;
    }
  }

  // True if `totals` have become those of the whole tile.
  AW_DEVICE bool gather(Totals& totals) const {
    u32* const counter = args_.counters + first * kWarps + warp_index();
    // Of two blocks, the second has begun with this tile and the first ends with it.
    const bool keeps_own = block_x() == first && last == first + 1 && Bulk::counted_warps(counter) == 1;
    if (!keeps_own) {
      store_part(totals, kBlockTokens);
      if (Bulk::count_warp(counter) < last - first) return false;
    }
    if (lane() == 0) *counter = 0;
    AW_NO_UNROLL
    for (int block = first + (keeps_own ? 1 : 0); block <= last; block += kBlocksAtOnce) add_parts(totals, block);
    return true;
  }

 private:
  static constexpr int kQuads = kRowTiles * kTokenTiles * kTileShare / 4;
  static constexpr int kQuadPitch = kWarps * kWarpSize * 4;
  static constexpr int kLoads = kBlocksPerCore * kWarps > 8 ? 12 : 16;  // in flight, as the registers allow
  static constexpr int kQuadsAtOnce = kQuads < kLoads ? kQuads : kLoads;
  static constexpr int kBlocksAtOnce = kLoads / kQuadsAtOnce;

  static AW_DEVICE float* quad_of(Totals& totals, int quad) {
    return totals[quad / 2 / kTokenTiles][quad / 2 % kTokenTiles].share + quad % 2 * 4;
  }

  AW_DEVICE void add_parts(Totals& totals, int block) const {
    AW_UNROLL
    for (int start = 0; start < kQuads; start += kQuadsAtOnce) {
      float parts[kBlocksAtOnce][kQuadsAtOnce][4] = {};
      AW_UNROLL
      for (int i = 0; i < kBlocksAtOnce * kQuadsAtOnce; ++i) {
        const int later = i / kQuadsAtOnce, quad = start + i % kQuadsAtOnce;
        if (quad < kQuads && (later == 0 || block + later <= last))
          load_run(parts[later][quad - start], place(block + later, quad));
      }
      AW_UNROLL
      for (int i = 0; i < kBlocksAtOnce * kQuadsAtOnce * 4; ++i) {
        const int quad = start + i / 4 % kQuadsAtOnce;
        if (quad < kQuads) quad_of(totals, quad)[i % 4] += parts[i / 4 / kQuadsAtOnce][quad - start][i % 4];
      }
    }
  }

  const LinearArguments& args_;
  int tile_;
};

// The output of a lane's first row in the warp's mth tile.
AW_DEVICE int own_output(const Work& work, int m) {
  return work.output + (warp_index() * kRowTiles + m) * kTileOutputs + Unit::row(0) * (2 / kParts);
}

// The row of the weight that a lane has in that slot. Past the end it is the last such.
AW_DEVICE int own_weight_row(const Work& work, int m, int slot) {
  return smaller(own_output(work, m), kOutputs - 2 / kParts) + slot * (kGated ? kOutputs : 1);
}

template <class T>
AW_DEVICE void store_outputs(T* out, float first, float second) {
  float values[2 / kParts] = {kGated ? activate(first) * up_factor(second) : first};
  if constexpr (!kGated) values[1 / kParts] = second;
  if constexpr (kAccumulate && !kGated && kSame<T, float>) {
    Bulk::add(out, {first, second});
  } else {
    float before[2 / kParts] = {};
    if (kAccumulate) load_run(before, out);
    AW_UNROLL
    for (int i = 0; i < 2 / kParts && kAccumulate; ++i) values[i] += before[i];
    store_run(out, values);
  }
}

// The epilogue. Each batch of tokens has its scales loaded first, since the compiler cannot move a load ahead of a
// store.
template <int kTiles>
AW_DEVICE void store_totals(const LinearArguments& args, const Work& work, const Tile (&totals)[kRowTiles][kTiles]) {
  constexpr int kBatch = kTiles % 4 == 0 ? 4 : kTiles % 2 == 0 ? 2 : 1;  // tiles
  float bias[kRowTiles][2] = {};
  AW_UNROLL
  for (int i = 0; i < 2 * kRowTiles && kBias; ++i)
    bias[i / 2][i % 2] = args.bias[work.matrix * (kParts * kOutputs) + own_weight_row(work, i / 2, i % 2)];
  const int token = work.token + Unit::col(0), tokens = work.tokens - Unit::col(0);
  Out* const out = static_cast<Out*>(args.out) + i64(token) * kOutStride + own_output(work, 0);
  const auto offset = [](int j) { return j / 2 * 8 + j % 2; };  // of a lane's jth token from its first

  AW_UNROLL
  for (int first = 0; first < 4 * kTiles; first += 4 * kBatch) {
    if (offset(first) >= tokens) break;
    float scales[4 * kBatch];
    AW_UNROLL
    for (int j = 0; j < 4 * kBatch; ++j)
      scales[j] = kScale && offset(first + j) < tokens ? args.scales[token + offset(first + j)] : 1.0f;
    AW_UNROLL
    for (int i = 0; i < 4 * kBatch * kRowTiles; ++i) {
      const int j = first + i / kRowTiles, m = i % kRowTiles;
      const auto sum = [&](int slot) {
        const float scaled = totals[m][j / 4].share[j / 2 % 2 * 4 + 2 * slot + j % 2] * scales[j - first];
        return kBias ? scaled + bias[m][slot] : scaled;
      };
      if (offset(j) < tokens && (kOutputs % kBlockOutputs == 0 || own_output(work, m) < kOutputs))
        store_outputs(out + i64(offset(j)) * kOutStride + m * kTileOutputs, sum(0), sum(1));
    }
  }
}

}  // namespace anywarp
