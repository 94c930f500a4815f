#include "ops/moe/experts.h"

#include <algorithm>
#include <bit>

#include "ops/gemm/dot_matmul.h"
#include "ops/moe/expert_stream.h"
#include "ops/rows/copy.h"
#include "ops/rows/elementwise.h"
#include "ops/rows/embedding.h"

namespace anywarp::ops {
namespace {

void check_experts(const Experts& held, int64_t hidden) {
  if (!held) return;
  const Experts::Slice& first = held.slices[0];
  int64_t gate_up_outputs = 0;
  int64_t down_rows = 0;
  for (const Experts::Slice& slice : held.slices) {
    gate_up_outputs += slice.gate_up.outputs();
    down_rows += slice.down.rows();
    require(slice.gate_up.gated() != slice.has_own_up() &&
                (!slice.has_own_up() || (slice.up.rows() == slice.gate_up.rows() && slice.up.cols() == hidden)),
            "The gate and the up half of the experts do not fit each other.");
  }
  require(first.gate_up.cols() == hidden && gate_up_outputs == first.down.cols() && down_rows == hidden &&
              (held.slices.size() == 1 || !first.down.tensor().device().is_gpu()),
          "The matrices of the experts do not fit each other.");
}

// Pairs of a token and an expert, grouped by expert.
struct SortedPairs {
  Grouping grouping;
  Tensor rows;     // of each pair
  Tensor sources;  // the token of each row
};

// The rows of a segment, by how many an expert gets on average. The limits are powers of two, since dry runs try those.
// Groups of warps multiply 32 tokens as fast as 16, and a second segment would read its expert again.
int64_t segment_rows_for(const Routes& routes, int64_t layer_experts, bool any_size, bool by_groups) {
  const auto each_gets_at_most = [&](int64_t rows) {
    const auto tokens = static_cast<uint64_t>(rows * layer_experts / routes.ids.size(1));
    return routes.ids.size(0) <= static_cast<int64_t>(std::bit_floor(tokens));
  };
  if (!each_gets_at_most(64)) return 128;
  return !any_size ? 32 : each_gets_at_most(by_groups ? 4 : 8) ? 16 : each_gets_at_most(24) ? 32 : 64;
}

SortedPairs sort_on_gpu(Workspace& workspace, const Routes& routes, int64_t count, int64_t segment_rows) {
  const int64_t chosen = routes.ids.size(1);
  const int64_t pairs = routes.ids.count();
  const int64_t used = std::min(count, pairs);
  const int64_t segments = pairs / segment_rows + used;
  SortedPairs sorted{
      .grouping = {.kind = kBySegment,
                   .count = segments,
                   .rows = segment_rows,
                   .groups = workspace.take(DType::kInt32, {segments, sizeof(Segment) / sizeof(int32_t)})},
      .rows = workspace.take(DType::kInt32, {pairs}),
      .sources = workspace.take(DType::kInt32, {pairs})};
  gpu_of(workspace.device())
      ->launch(Kernel("moe/sort_pairs", kBlockThreads), {},
               SortArguments{.segments = sorted.grouping.groups.data<Segment>(),
                             .rows = sorted.rows.data<int>(),
                             .sources = sorted.sources.data<int>(),
                             .ids = routes.ids.data<int>(),
                             .pairs = static_cast<int>(pairs),
                             .chosen = static_cast<int>(chosen),
                             .experts = static_cast<int>(count),
                             .segment_rows = static_cast<int>(segment_rows),
                             .segment_count = static_cast<int>(segments),
                             .row_count = static_cast<int>(sorted.sources.count())});
  return sorted;
}

// Sorting pays once enough tokens share their experts.
int64_t most_unsorted_tokens(const Routes& routes, int64_t layer_experts) {
  return 16 * routes.ids.size(1) <= layer_experts ? 8 : 4;
}

// A few tokens take a block for each pair of a token and an expert. More are sorted by expert first.
void experts_on_gpu(Workspace& workspace, const Tensor& out, const Tensor& x, const Routes& routes, const Experts& held,
                    int64_t layer_experts, const StreamedExperts& streamed, const Norm& norm) {
  GpuDevice& gpu = *gpu_of(out.device());
  const Experts::Slice& sets = (held ? held : *streamed.on_host).slices[0];
  const Matrix& down = sets.down;
  const DType narrow = activation_dtype(gpu, down.dtype());
  const int64_t count = held.count() + streamed.count();
  const int64_t pairs = routes.ids.count();
  SortedPairs sorted{{.kind = kByPair, .count = pairs, .rows = 1, .groups = routes.ids, .fan_out = routes.ids.size(1)}};
  if (x.size(0) > most_unsorted_tokens(routes, layer_experts) || streamed.count() > 0) {
    const bool any_size = gpu.target().has_matrix_unit(down.dtype()) || has_dot_products(gpu.target(), down);
    sorted = sort_on_gpu(
        workspace, routes, count,
        segment_rows_for(routes, layer_experts, any_size && streamed.count() == 0, gpu.target().features.bulk_copy));
  }

  const auto multiply = [&](const Tensor& result, const Tensor& input, Matrix Experts::Slice::*set,
                            const Tensor& bias) {
    const Fusion fusion{
        .norm = set == &Experts::Slice::down ? Norm() : norm, .bias = bias, .activation = held.activation};
    if (held) {
      const Workspace::Scope scope(workspace);
      const Matrix& own = held.slices[0].*set;
      linear_on_gpu(workspace, {gpu, result, own, fusion, false, sorted.grouping}, input);
    }
    if (streamed.count() == 0) return;
    const Workspace::Scope scope(workspace);
    const Product product{gpu, result, streamed.on_host->slices[0].*set, fusion, false, sorted.grouping};
    const Product::Operand operand = product.operand(workspace, input);
    streamed.stream->for_each_wave(workspace, *streamed.on_host, set, [&](const Matrix& unpacked, int64_t first) {
      multiply_wave(workspace, product, operand, unpacked, held.count() + first);
    });
  };
  const Tensor inner = workspace.take(narrow, {pairs, down.cols()});
  {
    const Workspace::Scope scope(workspace);
    Tensor input = x;
    if (streamed.count() > 0) {
      gather_rows(input = workspace.take(narrow, {pairs, x.size(1)}), x, sorted.sources);
    } else {
      sorted.grouping.sources = sorted.sources;
    }
    if (sets.has_own_up()) {
      const Tensor gate = workspace.take(DType::kFloat32, inner.shape());
      const Tensor up = workspace.take(DType::kFloat32, inner.shape());
      multiply(gate, input, &Experts::Slice::gate_up, held.biases.gate_up);
      multiply(up, input, &Experts::Slice::up, held.biases.up);
      with_wide_output(workspace, inner, false,
                       [&](const Tensor& result) { glu(workspace, result, gate, up, held.activation); });
    } else {
      multiply(inner, input, &Experts::Slice::gate_up, held.biases.gate_up);
    }
  }
  sorted.grouping.fan_out = 1;
  sorted.grouping.sources = {};
  const Tensor results = workspace.take(DType::kFloat32, {pairs, x.size(1)});
  multiply(results, inner, &Experts::Slice::down, held.biases.down);
  weighted_sum(out, results, routes, sorted.rows, 0, count);
}

}  // namespace

int64_t Experts::bytes() const {
  int64_t total = 0;
  for (const Slice& slice : slices)
    total += slice.gate_up.tensor().bytes() + slice.down.tensor().bytes() +
             (slice.has_own_up() ? slice.up.tensor().bytes() : 0);
  return total;
}

void experts(Workspace& workspace, const Tensor& out, const Tensor& x, const Routes& routes, const Experts& held,
             int64_t layer_experts, const StreamedExperts& streamed, const Norm& norm) {
  if (held.count() + streamed.count() == 0) return;
  for (const Tensor* operand : {&out, &x}) {
    check_operand("An operand of the experts", *operand, {routes.ids.size(0), x.size(1)},
                  held ? held.slices[0].down.tensor() : routes.ids);
    check_dtype("An operand of the experts", *operand, DType::kFloat32);
  }
  check_experts(held, x.size(1));
  if (streamed.count() > 0) check_experts(*streamed.on_host, x.size(1));
  require(!norm.gain || (out.device().is_gpu() && streamed.count() == 0), "These experts take no norm.");
  const Workspace::Scope scope(workspace);
  if (out.device().is_gpu()) return experts_on_gpu(workspace, out, x, routes, held, layer_experts, streamed, norm);
  experts_on_cpu(workspace, out, x, routes, held);
}

}  // namespace anywarp::ops
