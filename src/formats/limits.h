// The largest sizes that a model's files may claim.
#pragma once

#include <cstdint>

namespace anywarp {

constexpr int64_t kMaxConfigBytes = 4 << 20;

// Sums of positions must fit an int.
constexpr int kMaxPositions = 1 << 30;

// Far above any real model, and low enough that a fused width fits an int and the bytes of all weights an int64_t.
constexpr int kMaxVocabulary = 1 << 24;
constexpr int kMaxWidth = 1 << 20;
constexpr int kMaxCount = 1 << 12;  // of layers, and of heads

}  // namespace anywarp
