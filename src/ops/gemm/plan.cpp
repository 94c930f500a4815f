#include "ops/gemm/plan.h"

#include <algorithm>
#include <charconv>

#include "ops/gemm/dot_matmul.h"
#include "ops/gemm/group_matmul.h"
#include "ops/gemm/packed_matvec.h"
#include "ops/gemm/plan_book.h"
#include "ops/gemm/unit_matmul.h"

namespace anywarp::ops {
namespace {

constexpr std::array kMethods = {&kMatvec, &kPackedMatvec, &kUnitMatvec, &kUnits,   &kGroups,
                                 &kDots,   &kTiles,        &kBlas,       &kUnpacked};

constexpr std::pair<std::string_view, int Plan::*> kPlanNumbers[] = {
    {"tokens", &Plan::tokens},          {"rows", &Plan::rows},
    {"threads", &Plan::threads},        {"depth", &Plan::depth},
    {"stages", &Plan::stages},          {"registers", &Plan::registers},
    {"blocks", &Plan::blocks_per_core}, {"splits", &Plan::splits}};

constexpr int64_t kMostDecoded = 2048;  // tokens; with more, unpacking a weight first costs next to nothing

const Method& dense_method(const Product& product) {
  if (kMatvec.serves(product)) return kMatvec;
  if (kUnits.serves(product) && product.tokens() <= kMaxReplayTokens && product.grouping.kind != kByHead) return kUnits;
  return kBlas.serves(product) ? kBlas : kTiles;
}

Plan packed_plan(const Product& product) {
  // Up to so many tokens, these beat unpacking the weight first for BLAS, for a block's matrix units, or for matmul.h.
  constexpr int64_t kMostOnUnits = 192;
  constexpr int64_t kMostByDots = 256;
  constexpr int64_t kMostByMatvec = 128;
  const Target& target = product.gpu.target();
  const Matrix& weight = product.weight;
  const int64_t tokens = product.tokens();
  const int kind = product.grouping.kind;
  const bool grouped = kind != kUngrouped;
  const bool has_blas = target.has_blas(weight.dtype());
  const bool has_units = target.has_matrix_unit(weight.dtype());
  const bool has_dots = !has_units && has_dot_products(target, weight);

  if (kUnits.serves(product) && tokens > kMostMatvecTokens &&
      (tokens <= (has_blas ? kMostOnUnits : kMostDecoded) || grouped || multiplies_int8(product)))
    return kUnits.default_plan(product);
  if (has_dots && (grouped ? kind == kBySegment
                           : tokens > int64_t{2} * kMostMatvecTokens &&
                                 (tokens <= kMostByDots || !(has_blas || target.features.block_matrix))))
    return kDots.default_plan(product);
  if (tokens <= (grouped ? kMaxReplayTokens : kMostByMatvec)) {
    const int64_t most_passes = has_units ? 1 : has_dots ? 2 : tokens;
    if (const std::optional<Plan> plan = packed_matvec_plan(product, most_passes)) return *plan;
    if (kind == kByPair)
      throw Error(Status::kUnsupported, "Experts of {} columns need more shared memory than {} has. Use --experts cpu.",
                  weight.cols(), product.gpu.id());
    if (has_units || has_dots) return (has_units ? kUnits : kDots).default_plan(product);
  }
  return kUnpacked.default_plan(product);
}

// For long prompts BLAS is a little faster, unless it needs another pass for the epilogue. For the longest, that even
// pays for unpacking.
bool prefers_groups(const Product& product) {
  const Matrix& weight = product.weight;
  if (!kGroups.serves(product) || is_small(weight)) return false;
  if (weight.quantized() && product.tokens() <= kMostMatvecTokens) return !packed_matvec_plan(product, 1);
  if (multiplies_int8(product) || multiplies_fp8(product) || weight.gated() || product.fusion.bias) return true;
  return product.tokens() <= (weight.quantized() ? kMostDecoded : kMaxGraphTokens) ||
         !product.gpu.target().has_blas(weight.dtype());
}

void add_if_it_fits(std::vector<Plan>& plans, const Product& product, const Plan& plan) {
  const std::optional<Plan> fitted = plan.method->fitted(product, plan);
  if (fitted && std::ranges::count(plans, *fitted) == 0) plans.push_back(*fitted);
}

}  // namespace

Plan default_plan(const Product& product) {
  if (const std::optional<Plan> plan = unit_matvec_plan(product)) return *plan;
  if (prefers_groups(product)) return kGroups.default_plan(product);
  return product.weight.quantized() ? packed_plan(product) : dense_method(product).default_plan(product);
}

Plan plan_for(const Product& product, const Tensor& x) {
  PlanBook* const book = product.gpu.plans();
  const std::optional<Plan> tuned = book != nullptr ? book->find(product, x) : std::nullopt;
  return tuned ? *tuned : default_plan(product);
}

std::vector<Plan> plan_of_each_method(const Product& product) {
  std::vector<Plan> plans;
  for (const Method* method : kMethods) {
    if (method->serves(product)) add_if_it_fits(plans, product, method->default_plan(product));
  }
  return plans;
}

std::vector<Plan> neighbours(const Product& product, const Plan& plan) {
  std::vector<Plan> plans;
  for (const auto& [number, values] : plan.method->knobs) {
    const auto [first_equal, first_above] = std::ranges::equal_range(values, plan.*number);
    for (const int& value : values) {
      if (&value + 1 != first_equal && &value != first_above && number != &Plan::blocks_per_core) continue;
      Plan changed = plan;
      changed.*number = value;
      add_if_it_fits(plans, product, changed);
    }
  }
  if (const std::optional<Plan> widest = adapted(product, plan, true)) add_if_it_fits(plans, product, *widest);
  std::erase(plans, plan);
  return plans;
}

std::optional<Plan> adapted(const Product& product, const Plan& plan, bool widest) {
  const Method& method = *plan.method;
  if (!method.serves(product)) return std::nullopt;
  Plan own = method.default_plan(product);
  own.method = &method;
  for (const Knob& knob : method.knobs) own.*knob.number = plan.*knob.number;
  std::optional<Plan> found = method.fitted(product, own);
  const auto tokens = std::ranges::find(method.knobs, &Plan::tokens, &Knob::number);
  if (tokens == method.knobs.end() || (found && !widest)) return found;
  for (const int value : tokens->values) {
    own.tokens = value;
    if (const std::optional<Plan> fitted = method.fitted(product, own)) found = fitted;
    if (value >= product.tokens()) break;
  }
  return found;
}

std::string text_of(const Plan& plan) {
  std::string text(plan.method->name);
  for (const auto& [name, number] : kPlanNumbers) {
    if (plan.*number != 0) text += format(" {}={}", name, plan.*number);
  }
  return text;
}

std::optional<Plan> parse_plan(std::string_view text) {
  Plan plan;
  for (const std::string& word : split(text, ' ')) {
    const std::string_view key = std::string_view(word).substr(0, word.find('='));
    for (const Method* method : kMethods) {
      if (method->name == word) plan.method = method;
    }
    for (const auto& [name, number] : kPlanNumbers) {
      if (name == key && key != word) std::from_chars(&word[key.size() + 1], word.data() + word.size(), plan.*number);
    }
  }
  return plan.method != nullptr && text_of(plan) == text ? std::optional(plan) : std::nullopt;
}

int64_t split_columns(Workspace& workspace, const Product& product, const Plan& plan, int64_t tiles, int64_t most,
                      LinearArguments& arguments) {
  const int64_t blocks = std::min(plan.blocks_per_core * product.gpu.target().cores, Workspace::kCounters);
  arguments.partials = workspace.take(DType::kFloat32, {blocks, plan.tokens, plan.rows}).data<float>();
  arguments.counters = workspace.counters();
  return std::max<int64_t>(1, std::min(blocks / tiles, most));
}

}  // namespace anywarp::ops
