// What the probe kernels read and write. Compiled into both them and the host.
#pragma once

#include "device/gpu/tensor_map.h"

namespace anywarp::probe {

constexpr int kLength = 256;  // threads of a block, and elements of a tile
constexpr int kDepth = 32;

struct Inputs {
  alignas(16) float values[kLength];
  float edges[kLength];   // hard cases of rounding to 16 bits
  float angles[kLength];  // up to those of a context of a million tokens
  int bytes[2][kLength];
  float a[2][16][kDepth];  // first small integers; then numbers of 7 bits, whose sums need more than 16
  float b[2][16][kDepth];
  float v[16][16];
  TensorMap values_map;  // with bulk copies: `values` as 8 rows, swizzled
};

// A launch of probe_primitives uses one kind of primitive, so that a crash points at one fast path.
enum Part {
  kBasics,
  kShuffles,
  kBallots,
  kHalves,
  kBytes,
  kCopies,
  kFloat16Tiles,
  kBFloat16Tiles,
  kInt8Tiles,
  kGroups,
  kBulkCopies,
  kFp8Groups,
  kQuads
};

// Each is a row of the results.
enum Result {
  kTurns,
  kMaths,
  kSine,
  kCosine,
  kAsBFloat16,
  kShuffled,
  kBlockSum,
  kBallot,
  kAsFloat16,
  kDot,
  kSelected,
  kCopied,
  kProduct,
  kRowPeak,
  kChained,
  kFineProduct,
  kWrongSums,  // a count
  kPlaces,     // this and the rest are probe_launch's
  kTable,
  kBins,
  kHandedOn,
  kWrongWords,  // a count
  kResults
};

struct Arguments {
  const Inputs* inputs;
  float (*results)[kLength];  // [kResults]; zero at first
  int part;
  int turn;
};

constexpr int kLaunchThreads = 192;
constexpr int kGridX = 3;
constexpr int kGridY = 2;
constexpr int kGridZ = 2;
constexpr int kBlocks = kGridX * kGridY * kGridZ;
constexpr int kBinCount = 7;
constexpr int kTableLength = 499;
constexpr int kTableStep = 83;  // reaches the last element

struct LaunchArguments {
  float (*results)[kLength];
  float (*partials)[kLaunchThreads];  // [kBlocks]
  unsigned* counter;
  int shared_words;
  int turn;
  float table[kTableLength];  // makes the arguments 2 KiB long
};

}  // namespace anywarp::probe
