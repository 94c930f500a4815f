// The online softmax of flash attention. Constants: Element, and kDim, the columns of a warp's values.
#pragma once

#include "kernels/gpu/rows_copy.h"

namespace anywarp {

constexpr int kDimTiles = kDim / kTile;
constexpr int kSpread = kDimTiles % kWidestSpread == 0 ? kWidestSpread : kDimTiles & -kDimTiles;  // a power of two
constexpr int kRowPitch = kPitch<Element, kDim>;

// Weights are at most 2^kHeadroom. In float16, small ones would otherwise be subnormal, which some matrix units flush.
constexpr float kHeadroom = kSame<Element, f16> ? 14 : 0;

// The state of 16 M query rows, for kTiles tiles of the values' columns.
template <int M, int kTiles = kDimTiles>
struct OnlineSoftmax {
  Tile out[M][kTiles] = {};          // not yet divided by the total
  float peak[M][Unit::kRows];        // the largest score so far, times log2(e) and the scale, minus kHeadroom
  float total[M][Unit::kRows] = {};  // this lane's part of the row's sum of weights
  float put_off[M][Unit::kRows];     // the factors for rescale()

  AW_DEVICE OnlineSoftmax() {
    // Finite, so that a row that has seen no key subtracts no infinities.
    AW_UNROLL
    for (int i = 0; i < M * Unit::kRows; ++i) peak[i / Unit::kRows][i % Unit::kRows] = -1e30f;
  }

  // Turns raw scores, -infinity where masked, into weights for the values, and rescales what was summed before.
  // Without kRescales it leaves `out` alone, and the caller must call rescale().
  template <bool kRescales = true, int N>
  AW_DEVICE void weigh(Tile (&scores)[M][N], float scale) {
    scale *= kLog2E;
    AW_UNROLL
    for (int m = 0; m < M; ++m) {
      float shrink[Unit::kRows];
      AW_UNROLL
      for (int slot = 0; slot < Unit::kRows; ++slot) {
        float largest = -infinity();
        AW_UNROLL
        for (int i = 0; i < N * kTileShare; ++i) {
          if (Unit::row_slot(i % kTileShare) == slot)
            largest = fmaxf(largest, scores[m][i / kTileShare].share[i % kTileShare]);
        }
        largest = fmaxf(peak[m][slot], row_reduce(largest, Max{}) * scale - kHeadroom);
        shrink[slot] = exp2_fast(peak[m][slot] - largest);
        peak[m][slot] = largest;
        total[m][slot] *= shrink[slot];
        if (!kRescales) put_off[m][slot] = shrink[slot];
      }
      AW_UNROLL
      for (int i = 0; i < kTileShare; ++i) {
        const int slot = Unit::row_slot(i);
        AW_UNROLL
        for (int n = 0; n < N; ++n) {
          scores[m][n].share[i] = exp2_fast(scores[m][n].share[i] * scale - peak[m][slot]);
          total[m][slot] += scores[m][n].share[i];
        }
        AW_UNROLL
        for (int n = 0; n < kTiles && kRescales; ++n) out[m][n].share[i] *= shrink[slot];
      }
    }
  }

  AW_DEVICE void rescale() {
    AW_UNROLL
    for (int i = 0; i < M * kTiles * kTileShare; ++i) {
      const int m = i / (kTiles * kTileShare), own = i % kTileShare;
      out[m][i / kTileShare % kTiles].share[own] *= put_off[m][Unit::row_slot(own)];
    }
  }

  // values: [16 N][kRowPitch], in shared memory, from the first of these columns on.
  template <int N>
  AW_DEVICE void add_values(const Tile (&weights)[M][N], const Element* values) {
    multiply_chained<kSpread, /*kFinite=*/true, kDim>(out, weights, values);
  }

  // The column of out[m][tile].share[i].
  static AW_DEVICE int col(int tile, int i) { return spread_col<kSpread>(tile, Unit::col(i)); }

  // After the last weigh(): gives every lane its rows' whole totals.
  AW_DEVICE void sum_totals() {
    AW_UNROLL
    for (int m = 0; m < M; ++m) {
      AW_UNROLL
      for (float& sum : total[m]) sum = row_reduce(sum, Sum{});
    }
  }
};

}  // namespace anywarp
