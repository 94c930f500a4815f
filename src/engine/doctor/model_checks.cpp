#include "engine/doctor/model_checks.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/math.h"
#include "engine/engine.h"

namespace anywarp::doctor {
namespace {

constexpr int kPromptTokens = 70;  // more than run without BLAS
constexpr int kAnswerTokens = 6;
constexpr int kBuiltInVocabulary = 301;
constexpr std::string_view kBuiltInConfig = R"({"model_type": "qwen3", "vocab_size": {}, "hidden_size": 136,
    "intermediate_size": 200, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
    "head_dim": 64, "max_position_embeddings": 128})";

double model_bound(DType dtype) { return dtype == DType::kFloat32 ? 1e-3 : dtype == DType::kFloat16 ? 1e-2 : 5e-2; }

Floats logits_of(Engine& engine, const std::vector<int32_t>& tokens) {
  Floats logits(tokens.size() * kBuiltInVocabulary);
  engine.logits(tokens, kPromptTokens, logits.data());
  return logits;
}

// The prompt and its greedy answer. Unlike logits(), this replays graphs and keeps two steps in flight.
std::vector<int32_t> generate(Engine& engine) {
  std::vector<int32_t> tokens = some_tokens(kPromptTokens, kBuiltInVocabulary);
  const auto request = engine.submit({engine.make_job(tokens, {.max_tokens = kAnswerTokens, .ignore_eos = true})})[0];
  tokens.resize(kPromptTokens + kAnswerTokens);
  for (size_t done = kPromptTokens; done < tokens.size();)
    done += request->read(std::span(tokens).subspan(done), -1).count;
  return tokens;
}

// How far below the best logit a chosen token's lay, at worst, over the root mean square of its row.
double worst_choice(const std::vector<int32_t>& tokens, const Floats& logits) {
  double worst = 0;
  for (size_t i = kPromptTokens; i < tokens.size(); ++i) {
    const auto row = std::span(logits).subspan((i - 1) * kBuiltInVocabulary, kBuiltInVocabulary);
    const double size = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / kBuiltInVocabulary);
    worst = std::max(worst, (std::ranges::max(row) - row[tokens[i]]) / size);
  }
  return worst;
}

Floats difference(const Floats& a, const Floats& b) {
  Floats result(a.size());
  std::ranges::transform(a, b, result.begin(), std::minus());
  return result;
}

// Rounding can flip a route, which changes a good part of a token's result. So the median token counts, and a lone one
// only if nearly nothing of it is right.
double routed_error(std::span<const float> got, std::span<const float> expected, size_t cols) {
  constexpr double kMostOfAFlip = 0.8;
  std::vector<double> errors;
  for (size_t first = 0; first < got.size(); first += cols)
    errors.push_back(
        worst_row_error(got.subspan(first, cols), expected.subspan(first, cols), static_cast<int64_t>(cols)));
  std::ranges::sort(errors);
  if (std::isinf(errors.back())) return errors.back();
  return errors.size() == 1 && errors[0] < kMostOfAFlip ? 0 : errors[errors.size() / 2];
}

}  // namespace

std::vector<Check> check_built_in_model(const LoadOptions& options) {
  const TemporaryFolder folder;
  const fs::path config = folder.path() / "config.json";
  if (!write_file_atomically(config, format(kBuiltInConfig, kBuiltInVocabulary)))
    throw Error(Status::kDevice, "Cannot write to {}. Free some space there, or set TMPDIR.", folder.path().string());
  const DType dtype = parse_float_dtype(options.dtype).value_or(DType::kFloat32);
  std::vector<int32_t> tokens;
  Floats expected;
  const Check logits = run_check("built-in model, logits", dtype, model_bound(dtype), [&] {
    Engine examined(config, {.device = options.device,
                             .dtype = options.dtype,
                             .threads = options.threads,
                             .max_num_seqs = 1,
                             .random_weights = true});
    Engine reference(config,
                     {.device = "cpu", .dtype = "float32", .threads = 1, .max_num_seqs = 1, .random_weights = true});
    tokens = generate(examined);
    expected = logits_of(reference, tokens);
    return worst_row_error(logits_of(examined, tokens), expected, kBuiltInVocabulary);
  });
  if (!logits.failure.empty()) return {logits};
  return {logits,
          {.name = "built-in model, tokens",
           .dtype = dtype,
           .error = worst_choice(tokens, expected),
           .bound = 2 * logits.bound}};
}

Trace trace_model(const fs::path& path, LoadOptions options, const Trace* guide) {
  const int tokens = std::min(kPromptTokens + 1, check_and_open(path, options)->config().max_positions);
  options.max_model_len = tokens;
  options.max_num_seqs = 1;
  LoadedModel model(path, options);
  const ModelConfig& config = model.config();
  const std::vector<int32_t> ids = some_tokens(tokens, config.vocab_size);
  std::vector<int32_t> pages(ceil_div(tokens, kPageTokens));
  std::iota(pages.begin(), pages.end(), 0);
  const ops::BatchItem items[] = {
      {.tokens = {ids.begin(), ids.end() - 1}, .pages = pages, .logit_rows = std::min(tokens - 1, 2)},
      {.tokens = {ids.back()}, .cached = tokens - 1, .pages = pages, .logit_rows = 1}};
  Trace trace{model.weights.dtype(), !model.weights.quantization().empty(), config.hidden_size, config.vocab_size,
              !config.mixture.in_layer.empty()};
  for (size_t step = 0; step < trace.steps.size(); ++step) {
    std::vector<Floats>& stages = trace.steps[step];
    model.runner.trace(items[step], [&](const Tensor& x) {
      x.download(stages.emplace_back(x.count()).data());
      if (guide != nullptr) x.upload(guide->steps[step][stages.size() - 1].data());
    });
  }
  return trace;
}

// A layer is judged by what it adds to the stream, which may be far less than the stream holds. A trained layer
// magnifies rounding much more than a random one, and a fault shows as an error near 1, so the bound is wide.
std::vector<Check> compare_traces(const Trace& got, const Trace& expected) {
  // With quantised weights, one device may round activations to 8 bits where the other does not.
  const double bound = 4 * model_bound(got.quantized ? DType::kBFloat16 : got.dtype);
  const size_t stages = expected.steps[0].size();
  std::vector<Check> checks;
  for (size_t stage = 0; stage < stages; ++stage) {
    const bool is_logits = stage + 1 == stages;
    const bool is_layer = stage > 0 && !is_logits;
    Check check{.name = is_layer    ? format("layer {}", stage - 1)
                        : is_logits ? "output"
                                    : "embedding",
                .dtype = got.dtype,
                .bound = bound};
    for (size_t step = 0; step < expected.steps.size(); ++step) {
      const auto added = [&](const Trace& trace) {
        const Floats& after = trace.steps[step][stage];
        return is_layer ? difference(after, expected.steps[step][stage - 1]) : after;
      };
      const int64_t cols = is_logits ? got.vocab_size : got.hidden_size;
      check.error = std::max(check.error, is_layer && got.routed ? routed_error(added(got), added(expected), cols)
                                                                 : worst_row_error(added(got), added(expected), cols));
    }
    checks.push_back(check);
  }
  return checks;
}

}  // namespace anywarp::doctor
