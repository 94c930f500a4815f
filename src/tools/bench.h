#pragma once

#include <optional>

#include "engine/engine.h"

namespace anywarp {

// As aw_bench_options describes them.
struct BenchOptions {
  int prompt_tokens = 512;
  int decode_steps = 128;
  int batch = 1;
  int depth = 0;
  int repetitions = 3;
  int drafts = 0;
  Sampling sampling;
  Weights::Progress progress = [](int64_t, int64_t) {};
};

struct BenchResult {
  std::optional<double> prefill_tokens_per_s;
  std::optional<double> decode_tokens_per_s;
  std::optional<double> plain_step_s;  // both only with drafts
  std::optional<double> verify_step_s;
  double bytes_per_token = 0;  // the weights and the cache that a decode step reads, over the batch
  double read_bytes_per_s = 0;
  std::optional<double> host_bytes_per_token;  // both only if part of the model is on the host
  std::optional<double> host_read_bytes_per_s;
  int64_t peak_host_bytes = 0;                 // both before the bandwidth is measured, which takes memory of its own
  std::optional<int64_t> device_bytes_in_use;  // of the whole card
};

// Times ordinary requests of random tokens, with no prefix reuse. Decode has no drafts, whose gain would depend on the
// text.
BenchResult bench(Engine& engine, const BenchOptions& options);

}  // namespace anywarp
