// How llama.cpp's converter renames and rearranges a Hugging Face model's tensors.
#pragma once

#include <cstdint>
#include <string>

namespace anywarp::gguf {

constexpr const char* kChoiceBias = "exp_probs_b.bias";
constexpr const char* kStepBias = "ssm_dt.bias";
constexpr const char* kRotaryDivisors = "rope_freqs.weight";  // of the frequencies; it holds "llama3" scaling

// Keys that `anywarp quantize` adds where GGUF has none. Each is an array of token ids.
constexpr const char* kMoreEndTokens = "anywarp.more_eos_token_ids";
constexpr const char* kBannedTokens = "anywarp.banned_token_ids";

// "model.layers.3.mlp.up_proj.weight" gives "blk.3.ffn_up.weight". Empty for a name that GGUF has no word for.
// All of a layer's experts are one tensor, which is asked for without an expert's number.
std::string tensor_name(std::string_view hugging_face_name);

// Whether that GGUF tensor makes queries or keys. Some architectures put each rotary pair of its rows side by side.
bool is_rotated(std::string_view gguf_name);

// Where they store `row`: rows i and i + head_dim / 2 of a head become 2 i and 2 i + 1.
constexpr int64_t paired_row(int64_t row, int64_t head_dim) {
  const int64_t within = row % head_dim;
  return row - within + within % (head_dim / 2) * 2 + within / (head_dim / 2);
}

}  // namespace anywarp::gguf
