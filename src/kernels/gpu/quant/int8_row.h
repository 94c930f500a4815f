// A token's activations as int8, with a scale for every 32 columns. Constant: kCols.
#pragma once

namespace anywarp {

struct Int8Row {
  static constexpr int kChunkCount = kCols / 32;

  struct alignas(16) Summary {
    float scale;         // NaN if some value of the chunk is not finite
    float sum;           // of the rounded values, with their scale
    float half_sums[2];  // the same for each 16
  };

  Vector codes[kChunkCount][2];
  Summary summaries[kChunkCount];
};

}  // namespace anywarp
