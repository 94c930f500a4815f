// What a safetensors model's settings say of its quantisation. Which matrices are quantised, to how many bits and in
// how many groups, is read from the tensors instead: tools let each layer differ.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/cache_format.h"
#include "core/system.h"

namespace anywarp::packed {

enum class Method { kNone, kGptq, kAwq, kFp8, kCompressedTensors };

struct Scheme {
  Method method = Method::kNone;
  int64_t group_columns = 0;                                    // GPTQ's and AWQ's; 0 for whole rows
  bool zero_points_less_one = false;                            // as GPTQ's first format stores them
  bool needs_g_idx = false;                                     // GPTQ's act-order
  bool needs_zero_points = false;                               // no compressed-tensors integers are symmetric
  std::optional<std::array<int64_t, 2>> block;                  // rows and columns to a scale
  std::optional<CacheFormat> cache_format = CacheFormat::kFp8;  // that its scales for the cache, if any, are for

  bool is_quantized() const { return method != Method::kNone; }
};

// From a config file, and the files of settings beside it. Whatever we do not implement is
// refused by name.
Scheme read_scheme(const fs::path& config_file);

}  // namespace anywarp::packed
