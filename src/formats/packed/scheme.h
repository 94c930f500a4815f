// What a safetensors model's settings say of its quantisation. Which matrices are quantised, to how many bits and in
// how many groups, is read from the tensors instead: tools let each layer differ.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/cache_format.h"
#include "core/quant.h"
#include "core/system.h"
#include "formats/json.h"

namespace anywarp::packed {

// kInt8 is SGLang's w8a8_int8 and blockwise_int8. kSlimQuant is Hygon's: those, and experts of 4 bits.
enum class Method { kNone, kGptq, kAwq, kFp8, kCompressedTensors, kModelOpt, kMxfp4, kInt8, kSlimQuant };

struct Scheme {
  Method method = Method::kNone;
  int64_t group_columns = 0;                    // GPTQ's and AWQ's; 0 for whole rows
  bool zero_points_less_one = false;            // as GPTQ's first format stores them
  bool needs_g_idx = false;                     // GPTQ's act-order
  bool needs_zero_points = false;               // no compressed-tensors integers are symmetric
  bool some_have_zero_points = false;           // some of them are not
  int byte_code_bits = 8;                       // of the integers that are stored one to a byte
  bool int8_tokens = false;                     // as in QuantType, for the integers that are stored as bytes or nibbles
  bool fp8_tokens = false;                      // the same for FP8 weights
  std::optional<std::array<int64_t, 2>> block;  // rows and columns to a scale
  std::optional<CacheFormat> cache_format = CacheFormat::kFp8;  // that its scales for the cache, if any, are for

  bool is_quantized() const { return method != Method::kNone; }
};

// A model's quantization_config, or what stands for it.
struct Settings {
  Method method;
  Json keys;
  bool fp4_experts = false;  // DeepSeek-V4 says so beside its settings for FP8
};

// Both look at a config file, and the files of settings beside it. Whatever we do not implement is refused by name.
std::optional<Settings> find_settings(const fs::path& config_file);
Scheme read_scheme(const fs::path& config_file);

// The type of each of ModelOpt's algorithms. A span of 0 is a whole row.
QuantType type_of_algorithm(const Json& algorithm);

}  // namespace anywarp::packed
