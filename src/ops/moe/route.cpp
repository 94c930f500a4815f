#include "ops/moe/route.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "ops/dispatch.h"

namespace anywarp {
namespace ops {
namespace {

using ExpertScores = std::array<float, kMaxExperts>;
using ExpertOrder = std::array<int32_t, kMaxExperts>;

// Sets the first `wanted` entries of `order` to the indices of the largest of `count` merits. Of equal ones the first
// wins.
void find_best(ExpertOrder& order, const ExpertScores& merits, int count, int wanted) {
  std::iota(order.begin(), order.begin() + count, 0);
  std::partial_sort(order.begin(), order.begin() + wanted, order.begin() + count,
                    [&](int a, int b) { return merits[a] > merits[b] || (merits[a] == merits[b] && a < b); });
}

void keep_best_groups(ExpertScores& merits, const Routing& routing) {
  const int size = routing.experts / routing.groups;
  ExpertScores of_group;
  for (int group = 0; group < routing.groups; ++group) {
    float best = -INFINITY;
    float second = -INFINITY;
    for (int expert = group * size; expert < (group + 1) * size; ++expert) {
      second = std::max(second, std::min(best, merits[expert]));
      best = std::max(best, merits[expert]);
    }
    of_group[group] = routing.sigmoid ? best + second : best;
  }
  ExpertOrder order;
  find_best(order, of_group, routing.groups, routing.chosen_groups);
  for (int place = routing.chosen_groups; place < routing.groups; ++place)
    std::fill_n(merits.begin() + ptrdiff_t{order[place]} * size, size, -INFINITY);
}

// Not yet divided by the sum, if it is a softmax's.
float expert_score(float logit, float peak, const Routing& routing) {
  if (routing.root_softplus) return std::sqrt(std::max(logit, 0.0F) + std::log1p(std::exp(-std::fabs(logit))));
  return routing.sigmoid ? 1 / (1 + std::exp(-logit)) : std::exp(logit - peak);
}

void route_token(int32_t* ids, float* weights, const float* logits, const float* bias, const Routing& routing,
                 const int32_t* listed) {
  ExpertScores scores;
  ExpertScores merits;
  const float peak = *std::max_element(logits, logits + routing.experts);
  float total = 0;
  for (int i = 0; i < routing.experts; ++i) total += scores[i] = expert_score(logits[i], peak, routing);
  for (int i = 0; i < routing.experts; ++i) {
    if (!routing.sigmoid && !routing.root_softplus) scores[i] /= total;
    merits[i] = std::fmin(std::fmax(scores[i] + (bias != nullptr ? bias[i] : 0), -1e30F), 1e30F);  // drops a NaN
    if (listed != nullptr) scores[i] *= merits[i] = static_cast<float>(std::count(listed, listed + routing.chosen, i));
  }
  if (routing.chosen_groups < routing.groups) keep_best_groups(merits, routing);
  ExpertOrder order;
  find_best(order, merits, routing.experts, routing.chosen);
  total = 1e-20F;
  for (int place = 0; place < routing.chosen; ++place) total += scores[order[place]];
  for (int place = 0; place < routing.chosen; ++place) {
    ids[place] = order[place];
    weights[place] = scores[order[place]] / (routing.normalize ? total : 1) * routing.scale;
  }
}

// In blocks of a fixed size, which compilers turn into vectors.
void add_scaled(float* __restrict sums, const float* __restrict values, float weight, int64_t count) {
  constexpr int64_t kBlock = 8;
  int64_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kBlock; ++i) sums[done + i] += weight * values[done + i];
  }
  for (; done < count; ++done) sums[done] += weight * values[done];
}

}  // namespace

Routes route(Workspace& workspace, const Tensor& logits, const Tensor& bias, const Routing& routing,
             const Tensor& scales, const FixedRoutes& fixed) {
  require(routing.experts <= kMaxExperts && routing.chosen >= 1 && routing.chosen <= kMaxChosenExperts &&
              routing.groups >= 1 && routing.experts % routing.groups == 0 && routing.chosen_groups <= routing.groups &&
              routing.chosen <= routing.experts / routing.groups * routing.chosen_groups,
          "A token cannot choose {} of {} experts from {} of {} groups.", routing.chosen, routing.experts,
          routing.chosen_groups, routing.groups);
  const int64_t tokens = logits.size(0);
  Routes routes{workspace.take(DType::kInt32, {tokens, routing.chosen}),
                workspace.take(DType::kFloat32, {tokens, routing.chosen})};
  check_operand("The router's logits", logits, {tokens, routing.experts}, routes.ids);
  check_dtype("The router's logits", logits, DType::kFloat32);
  if (bias) check_operand("The router's bias", bias, {routing.experts}, logits);
  if (scales) check_operand("The scales of the experts", scales, {routing.experts}, logits);
  if (fixed.table) {
    check_operand("The table of experts", fixed.table, {fixed.table.size(0), routing.chosen}, logits);
    check_operand("The ids of the tokens", fixed.token_ids, {tokens, 1}, logits);
  }

  if (GpuDevice* gpu = gpu_of(logits.device())) {
    const int64_t threads = std::min<int64_t>(kBlockThreads, round_up(routing.experts, gpu->target().warp_size));
    gpu->launch(
        Kernel("moe/route", static_cast<int>(threads))
            .constant("kExperts", routing.experts)
            .constant("kChosen", routing.chosen)
            .constant("kExpertGroups", routing.groups)
            .constant("kChosenGroups", routing.chosen_groups)
            .flag("kSigmoid", routing.sigmoid)
            .flag("kNormalize", routing.normalize)
            .flag("kBiased", static_cast<bool>(bias))
            .flag("kScaled", static_cast<bool>(scales))
            .flag("kRootSoftplus", routing.root_softplus)
            .flag("kByToken", static_cast<bool>(fixed.table)),
        {tokens},
        RouteArguments{routes.ids.data<int>(), routes.weights.data<float>(), logits.data<float>(), bias.data<float>(),
                       routing.scale, scales.data<float>(), fixed.table.data<int>(), fixed.token_ids.data<float>()});
    return routes;
  }
  const auto listed = [&](int64_t token) -> const int32_t* {
    if (!fixed.table) return nullptr;
    return fixed.table.data<int32_t>() + static_cast<int64_t>(fixed.token_ids.data<float>()[token]) * routing.chosen;
  };
  for_pieces(logits.device(), tokens, int64_t{8} * routing.experts, [&](int64_t first, int64_t count) {
    for (int64_t token = first; token < first + count; ++token)
      route_token(routes.ids.data<int32_t>() + token * routing.chosen,
                  routes.weights.data<float>() + token * routing.chosen, logits.data<float>() + token * routing.experts,
                  bias.data<float>(), routing, listed(token));
    for (int64_t pair = first * routing.chosen; scales && pair < (first + count) * routing.chosen; ++pair)
      routes.weights.data<float>()[pair] *= scales.data<float>()[routes.ids.data<int32_t>()[pair]];
  });
  return routes;
}

void weighted_sum(const Tensor& out, const Tensor& results, const Routes& routes, const Tensor& rows, int64_t first,
                  int64_t end) {
  const int64_t cols = out.size(1);
  const int64_t chosen = routes.ids.size(1);
  check_operand("The sum of experts", out, {routes.ids.size(0), cols}, routes.ids);
  check_operand("The results of experts", results, {results.size(0), cols}, out);
  for (const Tensor* operand : {&out, &results}) check_dtype("An operand of weighted_sum", *operand, DType::kFloat32);
  if (GpuDevice* gpu = gpu_of(out.device())) {
    require(first == 0, "A card holds a layer's first experts.");
    constexpr int kThreads = 128;
    const int run = run_length(cols, 4, {&out, &results});
    return gpu->launch(
        Kernel("moe/weighted_sum", kThreads).constant("kCols", cols).constant("kChosen", chosen).constant("kRun", run),
        {out.size(0), ceil_div(cols / run, kThreads)},
        WeightedSumArguments{out.data<float>(), results.data<float>(), routes.weights.data<float>(),
                             routes.ids.data<int>(), rows.data<int>(), static_cast<int>(end)});
  }
  // The results lie in many cores' caches, and one core would take long to fetch them all. So even one token is split
  // among threads, unless it has so few that calling them would take as long.
  constexpr int64_t kMostUnsplitFloats = 16384;
  CpuDevice& device = cpu_of(out.device());
  const bool is_short = out.size(0) == 1 && chosen * cols <= kMostUnsplitFloats;
  const int64_t run = is_short || out.size(0) >= device.pool().size() ? cols : 256;
  const int64_t runs = ceil_div(cols, run);
  device.parallel_for(out.size(0) * runs, [&](int64_t task, int /*thread*/) {
    const int64_t token = task / runs;
    const int64_t col = task % runs * run;
    for (int64_t pair = token * chosen; pair < (token + 1) * chosen; ++pair) {
      if (const int32_t id = routes.ids.data<int32_t>()[pair]; id < first || id >= end) continue;
      add_scaled(out.data<float>() + token * cols + col,
                 results.data<float>() + (rows ? rows.data<int32_t>()[pair] : pair) * cols + col,
                 routes.weights.data<float>()[pair], std::min(run, cols - col));
    }
  });
}

}  // namespace ops

std::pair<std::vector<int32_t>, reference::Floats> reference::route(const Floats& logits, const Floats& bias,
                                                                    const Routing& routing) {
  const int size = routing.experts / routing.groups;
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit});
  const auto score = [&](int id) {
    if (routing.root_softplus) return std::sqrt(std::log1p(std::exp(double{logits[id]})));
    return routing.sigmoid ? 1 / (1 + std::exp(-double{logits[id]})) : std::exp(double{logits[id]}) / total;
  };
  const auto merit = [&](int id) { return score(id) + (bias.empty() ? 0 : bias[id]); };
  std::vector<int32_t> ids(routing.experts);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::stable_sort(ids, std::greater<>(), merit);

  std::vector<double> of_group(routing.groups);
  std::vector<int> seen(routing.groups);
  for (const int id : ids) of_group[id / size] += seen[id / size]++ < (routing.sigmoid ? 2 : 1) ? merit(id) : 0;
  std::erase_if(ids, [&](int id) {
    return std::ranges::count_if(of_group, [&](double other) { return other > of_group[id / size]; }) >=
           routing.chosen_groups;
  });
  ids.resize(routing.chosen);
  double sum = 0;
  for (const int id : ids) sum += score(id);
  Floats weights(ids.size());
  for (size_t i = 0; i < ids.size(); ++i)
    weights[i] = static_cast<float>(score(ids[i]) / (routing.normalize ? sum : 1) * routing.scale);
  return {ids, weights};
}

}  // namespace anywarp
