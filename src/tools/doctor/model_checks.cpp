#include "tools/doctor/model_checks.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/math.h"
#include "engine/engine.h"
#include "models/family.h"

namespace anywarp::doctor {
namespace {

constexpr int kPromptTokens = 70;  // more than run without BLAS
constexpr int kAnswerTokens = 6;
constexpr double kMostRerouted = 0.75;  // rounding flips a route here and there; a faulty router, nearly all
constexpr int kBuiltInVocabulary = 301;
constexpr std::string_view kBuiltInConfig = R"({"model_type": "{}", "vocab_size": {}, "hidden_size": 136,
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

void note_routes(const ops::Routes& routes, const Stage* guide, Stage& stage) {
  stage.route_ids.resize(routes.ids.count());
  stage.route_weights.resize(routes.ids.count());
  routes.ids.download(stage.route_ids.data());
  routes.weights.download(stage.route_weights.data());
  if (guide == nullptr) return;
  const int64_t chosen = routes.ids.size(1);
  for (int64_t first = 0; first < routes.ids.count(); first += chosen) {
    const std::span ids(&stage.route_ids[first], chosen);
    if (std::ranges::is_permutation(ids, std::span(&guide->route_ids[first], chosen))) continue;
    ++stage.rerouted;
    std::copy_n(&guide->route_ids[first], chosen, ids.begin());
    std::copy_n(&guide->route_weights[first], chosen, &stage.route_weights[first]);
  }
  routes.ids.upload(stage.route_ids.data());
  routes.weights.upload(stage.route_weights.data());
}

}  // namespace

std::vector<Check> check_built_in_model(const LoadOptions& options) {
  const TemporaryFolder folder;
  const fs::path config = folder.path() / "config.json";
  if (!write_file_atomically(config, format(kBuiltInConfig, sample_model_type(), kBuiltInVocabulary)))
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
  const int tokens = std::min(kPromptTokens + 1, check_and_open(path, options).config.max_positions);
  options.max_model_len = tokens;
  options.max_num_seqs = 1;
  options.max_num_batched_tokens = options.num_speculative_tokens = 0;
  options.speculative = "off";
  LoadedModel model(path, options);
  const ModelConfig& config = model.config();
  const std::vector<int32_t> ids = some_tokens(tokens, config.vocab_size);
  std::vector<int32_t> pages;  // each cache group has room for all of so short a context
  for (size_t group = 0; group < model.limits.groups.size(); ++group) {
    for (int page = 0; page < ceil_div(tokens, kPageTokens); ++page) pages.push_back(page);
  }
  const ops::BatchItem items[] = {
      {.tokens = {ids.begin(), ids.end() - 1}, .pages = pages, .logit_rows = std::min(tokens - 1, 2)},
      {.tokens = {ids.back()}, .cached = tokens - 1, .pages = pages, .logit_rows = 1}};
  Trace trace{model.weights.dtype(), !model.weights.quantization().empty(), config.hidden_size,
              config.pooling ? config.hidden_size : config.vocab_size};
  for (size_t step = 0; step < trace.steps.size(); ++step) {
    std::vector<Stage>& stages = trace.steps[step];
    Stage stage;
    const auto guiding = [&] { return guide != nullptr ? &guide->steps[step][stages.size()] : nullptr; };
    const auto end_stage = [&](const Tensor& x) {
      stage.values.resize(x.count());
      x.download(stage.values.data());
      if (guide != nullptr) x.upload(guiding()->values.data());
      stages.push_back(std::exchange(stage, {}));
    };
    model.runner.trace(items[step],
                       {end_stage, [&](const ops::Routes& routes) { note_routes(routes, guiding(), stage); }});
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
        const Floats& after = trace.steps[step][stage].values;
        return is_layer ? difference(after, expected.steps[step][stage - 1].values) : after;
      };
      const int64_t cols = is_logits ? got.vocab_size : got.hidden_size;
      check.error = std::max(check.error, worst_row_error(added(got), added(expected), cols));
    }
    const Stage& prompt = got.steps[0][stage];
    const int64_t tokens = std::ssize(prompt.values) / got.hidden_size;
    if (static_cast<double>(prompt.rerouted) > kMostRerouted * static_cast<double>(tokens))
      check.failure = format("{} of {} tokens chose other experts than on the CPU", prompt.rerouted, tokens);
    checks.push_back(check);
  }
  return checks;
}

}  // namespace anywarp::doctor
