#include "ops/experts.h"

#include <algorithm>
#include <bit>

#include "ops/embedding.h"
#include "ops/linear_gpu.h"

namespace anywarp::ops {

int64_t Experts::bytes() const {
  int64_t total = 0;
  for (const Slice& slice : slices) total += slice.gate_up.tensor().bytes() + slice.down.tensor().bytes();
  return total;
}

void experts(Workspace& workspace, const Tensor& out, const Tensor& x, const Routes& routes, const Experts& held,
             int64_t layer_experts) {
  const Experts::Slice& first = held.slices.at(0);
  for (const Tensor* operand : {&out, &x}) {
    check_operand("An operand of the experts", *operand, {routes.ids.size(0), first.gate_up.cols()},
                  first.down.tensor());
    check_dtype("An operand of the experts", *operand, DType::kFloat32);
  }
  int64_t width = 0;
  int64_t hidden = 0;
  for (const Experts::Slice& slice : held.slices) {
    width += slice.gate_up.outputs();
    hidden += slice.down.rows();
  }
  require(width == first.down.cols() && hidden == x.size(1) && (held.slices.size() == 1 || !out.device().is_gpu()),
          "The matrices of the experts do not fit each other.");
  const Workspace::Scope scope(workspace);
  if (out.device().is_gpu()) return experts_on_gpu(workspace, out, x, routes, held, layer_experts);
  experts_on_cpu(workspace, out, x, routes, held);
}

// A few tokens take a block for each pair of a token and an expert. More are sorted by expert first.
void experts_on_gpu(Workspace& workspace, const Tensor& out, const Tensor& x, const Routes& routes, const Experts& held,
                    int64_t layer_experts) {
  constexpr int64_t kMostUnsortedTokens = 4;
  GpuDevice& gpu = *gpu_of(out.device());
  const auto& [gate_up, down] = held.slices[0];
  const int64_t chosen = routes.ids.size(1);
  const int64_t pairs = routes.ids.count();
  Grouping grouping{.kind = kByPair, .count = pairs, .rows = 1, .groups = routes.ids, .fan_out = chosen};
  Tensor input = x;
  Tensor rows;
  int64_t row_count = pairs;
  if (x.size(0) > kMostUnsortedTokens) {
    // Up to about 64 rows an expert. A power of two, as those are the sizes that are rehearsed.
    const auto few_tokens = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(64 * layer_experts / chosen)));
    const int64_t segment_rows = x.size(0) <= few_tokens ? 32 : 128;
    const int64_t used = std::min(held.count(), pairs);
    const int64_t segments = pairs / segment_rows + used;
    row_count = pairs + used * (kTiledTokens - 1);
    grouping = {.kind = kBySegment,
                .count = segments,
                .rows = segment_rows,
                .groups = workspace.take(DType::kInt32, {segments, sizeof(Segment) / sizeof(int32_t)})};
    rows = workspace.take(DType::kInt32, {pairs});
    const Tensor sources = workspace.take(DType::kInt32, {row_count});
    gpu.launch(Kernel("sort_pairs", kBlockThreads), {},
               SortArguments{.segments = grouping.groups.data<Segment>(),
                             .rows = rows.data<int>(),
                             .sources = sources.data<int>(),
                             .ids = routes.ids.data<int>(),
                             .pairs = static_cast<int>(pairs),
                             .chosen = static_cast<int>(chosen),
                             .experts = static_cast<int>(held.count()),
                             .segment_rows = static_cast<int>(segment_rows),
                             .segment_count = static_cast<int>(segments),
                             .row_count = static_cast<int>(row_count)});
    input = workspace.take(DType::kFloat32, {row_count, x.size(1)});
    gather_rows(input, x, sources);
  }

  const auto multiply = [&](const Tensor& result, const Tensor& operand, const Matrix& set) {
    const Workspace::Scope scope(workspace);
    (set.quantized() ? packed_linear_on_gpu : dense_linear_on_gpu)(workspace, {gpu, result, set, {}, false, grouping},
                                                                   operand);
  };
  const Tensor inner = workspace.take(activation_dtype(gpu, down.dtype()), {row_count, down.cols()});
  multiply(inner, input, gate_up);
  grouping.fan_out = 1;
  const Tensor results = rows ? input : workspace.take(DType::kFloat32, {row_count, x.size(1)});
  multiply(results, inner, down);
  weighted_sum(out, results, routes, rows, 0, held.count());
}

}  // namespace anywarp::ops
