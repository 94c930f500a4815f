#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/dtype.h"

namespace anywarp {

// Optional fast paths. Everything runs without any of them.
struct Features {
  bool shuffle = false;
  bool ballot = false;
  bool half = false;  // float16 conversions
  bool int8_dot = false;
  bool float16_dot = false;  // of pairs, summed in float32
  bool matrix = false;       // matrix units, for the three types that follow
  bool matrix_float16 = false;
  bool matrix_bfloat16 = false;
  bool matrix_int8 = false;
  bool group_matrix = false;  // ...that also read operands from shared memory, for several warps together
  bool bulk_copy = false;     // copies of whole tiles to those, which the products and attention of models then use
  bool matrix_fp8 = false;    // in such products
  bool block_matrix = false;  // matrix units that only four warps together can use
  bool async_copy = false;
  bool early_launch = false;
  bool graphs = false;
  bool mapped_memory = false;  // kernels and the host see each other's writes to pinned memory
  bool blas = false;           // for the three types that follow
  bool blas_float32 = false;
  bool blas_float16 = false;
  bool blas_bfloat16 = false;

  bool operator==(const Features&) const = default;
};

using Feature = bool Features::*;

struct FastPath {
  std::string_view name;
  Feature on;
  Feature needs = nullptr;  // an earlier path, without which it is off
};

std::span<const FastPath> fast_paths();
std::vector<std::string> names_of(const Features& features);

// Without the paths whose needs are not met.
Features consistent(Features features);

// `usual`, with those of `on_request` that ANYWARP_ENABLE lists, and without those that ANYWARP_DISABLE lists.
Features chosen_features(Features usual, const Features& on_request = {});

// What a card can do: all that kernels and their launchers may know of it.
struct Target {
  std::string vendor;
  std::string architecture;  // "sm_90", "gfx928"
  std::string prelude;       // the path of an embedded source
  int warp_size = 0;
  int cores = 0;         // multiprocessors, or compute units
  int shared_bytes = 0;  // the most that a block can have
  Features features;
  bool unified_memory = false;  // the card's memory is the host's
  bool needs_tuning = false;    // the default plans are only a guess for it

  bool has_matrix_unit(DType dtype) const {
    return features.matrix &&
           (dtype == DType::kFloat16 ? features.matrix_float16 : dtype == DType::kBFloat16 && features.matrix_bfloat16);
  }
  bool has_blas(DType dtype) const {
    if (dtype == DType::kFloat32) return features.blas && features.blas_float32;
    return features.blas && (dtype == DType::kBFloat16 ? features.blas_bfloat16 : features.blas_float16);
  }

  // With warps of 64, a thread that takes many registers leaves its SIMD no second wave to hide its waits.
  bool has_few_registers() const { return warp_size == 64; }

  // What a launch may ask for. The primitives of warp.h take the rest.
  int dynamic_shared_bytes() const { return shared_bytes - (features.shuffle ? 64 : 64 + 1024); }
};

}  // namespace anywarp
