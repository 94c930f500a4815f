#include "ops/gemm/plan_book.h"

#include <algorithm>

namespace anywarp::ops {
namespace {

constexpr std::string_view kFinishedWord = "finished";

// Runner::dry_run() has a step in each of these ranges, so it finds every kernel that a tuned plan needs.
int64_t tokens_of_problem(int64_t tokens) {
  constexpr int64_t kLongPrompt = 2048;
  const auto* const range = std::ranges::lower_bound(kTokenRanges, tokens);
  return range == kTokenRanges.end() ? kLongPrompt : *range;
}

}  // namespace

Problem::Problem(const Product& product, const Tensor& x)
    : quant(product.weight.quantized() ? std::optional(product.weight.quant()) : std::nullopt),
      dtype(product.weight.dtype()),
      in_dtype(x.dtype()),
      out_dtype(product.out.dtype()),
      rows(product.weight.rows()),
      cols(product.weight.cols()),
      gated(product.weight.gated()),
      norm(static_cast<bool>(product.fusion.norm.gain)),
      bias(static_cast<bool>(product.fusion.bias)),
      accumulate(product.fusion.accumulate),
      activation(gated ? product.fusion.activation : Activation()),
      grouping(product.grouping.kind),
      tokens(tokens_of_problem(product.tokens())),
      matrices(std::min(product.grouping.count, product.weight.count())) {}

std::string Problem::text() const {
  std::string text = format("{} x {} x {}, {}", tokens, rows, cols, dtype);
  if (quant)
    text += format(" from {} (span {}, {}, offset {}{})", quant->name, quant->span, quant->scale_dtype,
                   static_cast<int>(quant->offset), quant->int8_tokens || quant->fp8_tokens ? ", 8-bit tokens" : "");
  text += format(", {} to {}", in_dtype, out_dtype);
  if (gated) text += format(", gate {} {}", static_cast<int>(activation.kind), activation.limit);
  for (const auto& [has, word] :
       {std::pair{norm, ", norm"}, {bias, ", bias"}, {accumulate, ", added"}, {grouping != kUngrouped, ", experts"}}) {
    if (has) text += word;
  }
  return text;
}

PlanBook::PlanBook(const GpuDevice& gpu) {
  std::string sources;
  for (const char* file : {"gemm/matvec", "gemm/matmul", "quant/packed_matvec", "quant/packed_matmul",
                           "quant/packed_dot", "quant/int8_matmul", "quant/packed_groups"})
    sources += gpu.compiler().key(Kernel(file, kBlockThreads));
  const Target& target = gpu.target();
  subject_ = format("plans {} {} {} {} {}\n", gpu.name(), target.cores, target.shared_bytes,
                    join(names_of(target.features)), std::hash<std::string>()(sources));
}

// An entry of the cache has a line for how far the search got, and one for the plan unless that is the default.
PlanBook::Entry PlanBook::recalled(const Product& product, const Problem& problem) const {
  const std::vector<std::string> lines = split(cache_.find(subject_ + problem.text()).value_or(""), '\n');
  if (lines.empty()) return {problem};
  const std::optional<Plan> plan = lines.size() > 1 ? parse_plan(lines[1]) : std::nullopt;
  if (lines.size() > 1 && !(plan && plan->method->serves(product))) return {problem};
  return {problem, plan, lines[0] == kFinishedWord ? Search::kFinished : Search::kStopped};
}

std::optional<Plan> PlanBook::find(const Product& product, const Tensor& x) {
  const bool adds = product.gpu.in_dry_run();
  if (!(adds || has_plans_) || is_small(product.weight) || product.fresh_weight || product.grouping.kind == kByHead)
    return std::nullopt;
  const Problem problem(product, x);
  const std::string text = problem.text();
  if (adds && !entries_.contains(text)) keep(recalled(product, problem), false);
  const auto found = entries_.find(text);
  if (found == entries_.end()) return std::nullopt;
  found->second.uses += adds ? 1 : 0;
  return found->second.plan;
}

void PlanBook::keep(const Entry& entry, bool lasting) {
  const std::string text = entry.problem.text();
  entries_.insert_or_assign(text, entry);
  has_plans_ = has_plans_ || entry.plan;
  if (lasting)
    cache_.store(subject_ + text, format("{}\n{}", entry.search == Search::kFinished ? kFinishedWord : "stopped",
                                         entry.plan ? text_of(*entry.plan) : ""));
}

}  // namespace anywarp::ops
