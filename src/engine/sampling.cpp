#include "engine/sampling.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "core/error.h"
#include "kernels/shared/logprobs.h"

namespace anywarp {

Sampling Sampling::defaults_of(const SamplingDefaults& defaults) {
  return {.temperature = defaults.temperature.value_or(0),
          .top_k = defaults.top_k.value_or(0),
          .top_p = defaults.top_p.value_or(1),
          .min_p = defaults.min_p.value_or(0),
          .repetition_penalty = defaults.repetition_penalty.value_or(1),
          .presence_penalty = defaults.presence_penalty.value_or(0),
          .frequency_penalty = defaults.frequency_penalty.value_or(0)};
}

void Sampling::check(int vocab_size) const {
  require(max_tokens >= 0, "max_tokens is {}. Use 1 or more.", max_tokens);
  require(min_tokens >= 0 && (max_tokens == 0 || min_tokens <= max_tokens),
          "min_tokens is {}. Use 0 or more, and at most max_tokens.", min_tokens);
  require(temperature >= 0 && std::isfinite(temperature), "temperature is {}. Use 0 (greedy) or more.", temperature);
  require(top_k >= -1, "top_k is {}. Use 1 or more, or 0 for no limit.", top_k);
  require(top_p > 0 && top_p <= 1, "top_p is {}. Use a value above 0 and at most 1.", top_p);
  require(min_p >= 0 && min_p <= 1, "min_p is {}. Use a value from 0 to 1.", min_p);
  require(repetition_penalty > 0 && std::isfinite(repetition_penalty),
          "repetition_penalty is {}. Use a value above 0; 1 is no penalty.", repetition_penalty);
  require(std::abs(presence_penalty) <= 2, "presence_penalty is {}. Use a value from -2 to 2.", presence_penalty);
  require(std::abs(frequency_penalty) <= 2, "frequency_penalty is {}. Use a value from -2 to 2.", frequency_penalty);
  for (const int32_t id : stop_token_ids)
    require(id >= 0 && id < vocab_size, "The stop token id {} is outside the vocabulary. Use 0 to {}.", id,
            vocab_size - 1);
  require(logit_bias.size() <= kMaxLogitBiases, "logit_bias has {} entries. Give at most {}.", logit_bias.size(),
          kMaxLogitBiases);
  for (const auto& [token, bias] : logit_bias) {
    require(token >= 0 && token < vocab_size, "The token id {} in logit_bias is outside the vocabulary. Use 0 to {}.",
            token, vocab_size - 1);
    require(std::abs(bias) <= 100, "The logit_bias of token {} is {}. Use a value from -100 to 100.", token, bias);
  }
  require(top_logprobs >= 0 && top_logprobs <= kMaxAlternatives, "top_logprobs is {}. Use 0 to {}.", top_logprobs,
          kMaxAlternatives);
  require(logprobs || top_logprobs == 0, "top_logprobs needs logprobs. Set that too.");
}

std::vector<LogitBias> Sampling::biases_banning(std::span<const int32_t> banned) const {
  constexpr float kBan = -1e38F;  // finite, so that a mask that allows only banned tokens still leaves one to draw
  std::map<int, float> by_token;
  for (const auto& [token, bias] : logit_bias)
    require(by_token.emplace(token, bias).second, "The token {} is in logit_bias twice. Give it once.", token);
  for (const int32_t token : banned) by_token[token] = kBan;
  require(by_token.size() <= kMaxLogitBiases,
          "logit_bias, and the tokens that min_tokens or the model's files ban, are {} together. Give at most {}.",
          by_token.size(), kMaxLogitBiases);
  std::vector<LogitBias> biases;
  biases.reserve(by_token.size());
  for (const auto& [token, bias] : by_token) biases.push_back({token, bias});
  return biases;
}

SamplingRow Sampling::to_row(int vocab_size) const {
  constexpr float kGreedyBelow = 1e-6F;  // colder, and dividing by it could overflow
  std::random_device entropy;
  const uint64_t bits = seed ? *seed : uint64_t{entropy()} << 32 | entropy();
  return {.temperature = temperature < kGreedyBelow ? 0 : temperature,
          .top_k = top_k > 0 && top_k < vocab_size ? top_k : 0,
          .top_p = top_p,
          .min_p = min_p,
          .repetition_penalty = repetition_penalty,
          .presence_penalty = presence_penalty,
          .frequency_penalty = frequency_penalty,
          .seed_low = static_cast<unsigned>(bits),
          .seed_high = static_cast<unsigned>(bits >> 32)};
}

}  // namespace anywarp
