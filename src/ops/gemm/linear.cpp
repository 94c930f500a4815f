#include "ops/gemm/linear.h"

#include <algorithm>
#include <utility>

#include "ops/gemm/packed_matvec.h"
#include "ops/gemm/unit_matmul.h"
#include "ops/rows/copy.h"
#include "ops/rows/elementwise.h"

namespace anywarp {

namespace ops {
namespace {

template <class Call, class Weight>
void multiply_on_cpu(Workspace& workspace, const Tensor& out, const Tensor& x, const Weight& weight,
                     const Fusion& fusion) {
  with_wide_output(workspace, out, fusion.accumulate, [&](const Tensor& result) {
    const Call product{.out = result.data<float>(),
                       .x = widened(workspace, x).data<float>(),
                       .tokens = x.size(0),
                       .weight = weight,
                       .bias = fusion.bias.data<float>(),
                       .gain = fusion.norm.gain.data<float>(),
                       .eps = fusion.norm.eps,
                       .accumulate = fusion.accumulate,
                       .activation = fusion.activation};
    run_on_cpu(workspace, product);
  });
}

// Permutes the columns of x. That does not change an RMS norm, if its gain is permuted in the same way.
Tensor in_order(Workspace& workspace, const Tensor& x, const Tensor& order) {
  if (!x) return x;
  Tensor ordered = workspace.take(x.dtype(), x.shape());
  take_columns(ordered, x, order);
  return ordered;
}

// A piece's part of the bias, copied if it is not 16-byte aligned.
Tensor part_of(Workspace& workspace, const Tensor& bias, int64_t first, int64_t count) {
  if (!bias) return bias;
  Tensor part = bias.rows(first, count);
  if (part.aligned(kVectorBytes)) return part;
  Tensor aligned = workspace.take(part.dtype(), part.shape());
  copy(aligned, part);
  return aligned;
}

// Matrix units and packed_matvec can write each piece's columns of `out` in place, and neighbours that take x in one
// form share it. False if some piece is not for them.
bool stack_in_place(Workspace& workspace, const Tensor& out, const Tensor& x, const Stack& weight,
                    const Fusion& fusion) {
  GpuDevice* gpu = gpu_of(out.device());
  if (gpu == nullptr || weight.gated) return false;
  std::vector<Plan> plans;
  for (const Matrix& piece : weight.pieces) {
    plans.push_back(plan_for({*gpu, out, piece, fusion}, x));
    if (piece.column_order() || !(is_for_units(plans.back()) || rounds_its_tokens(plans.back()))) return false;
    // Groups store pairs of outputs.
    if (piece.rows() % 2 != 0 && gpu->target().features.bulk_copy) return false;
  }
  check_operand("The input of linear", x, {out.size(0), weight.pieces[0].cols()}, out);
  std::optional<OperandForm> made;
  Product::Operand operand;
  int64_t first = 0;
  for (size_t i = 0; i < plans.size(); ++i) {
    const Matrix& piece = weight.pieces[i];
    const Tensor place = out.slice(1, first, piece.rows());
    const Fusion own{.norm = fusion.norm, .bias = fusion.bias ? fusion.bias.rows(first, piece.rows()) : Tensor()};
    const Product product{*gpu, place, piece, own};
    first += piece.rows();
    if (!is_for_units(plans[i])) {
      plans[i].method->run(workspace, product, x, plans[i]);
      continue;
    }
    const OperandForm form = operand_form(product, plans[i]);
    if (std::exchange(made, form) != form) operand = unit_operand(workspace, product, x, form);
    multiply_on_units(workspace, product, operand, plans[i]);
  }
  return true;
}

}  // namespace
}  // namespace ops

void ops::linear(Workspace& workspace, const Tensor& out, const Tensor& x, const Matrix& weight, const Fusion& fusion) {
  check_float("The input of linear", x, 2);
  check_float("The result of linear", out, 2);
  const int64_t tokens = x.size(0);
  check_operand("The input of linear", x, {tokens, weight.cols()}, out);
  check_operand("The result of linear", out, {tokens, weight.outputs()}, weight.tensor());
  for (const auto& [vector, length] : {std::pair{&fusion.norm.gain, weight.cols()}, {&fusion.bias, weight.rows()}}) {
    if (!*vector) continue;
    check_operand("A gain or bias of linear", *vector, {length}, out);
    check_dtype("A gain or bias of linear", *vector, DType::kFloat32);
  }
  if (tokens == 0) return;

  const Workspace::Scope scope(workspace);
  GpuDevice* gpu = gpu_of(out.device());
  Tensor input = x;
  Fusion fused = fusion;
  if (const Tensor& order = weight.column_order();
      order && (gpu == nullptr || !takes_any_order({*gpu, out, weight, fusion}))) {
    input = in_order(workspace, x, order);
    fused.norm.gain = in_order(workspace, fusion.norm.gain, order);
  }
  if (gpu == nullptr) {
    if (weight.quantized())
      return multiply_on_cpu<cpu::QuantLinear>(workspace, out, input, weight.quant_panels(), fused);
    return multiply_on_cpu<cpu::Linear>(workspace, out, input, weight.panels(), fused);
  }
  for (const Tensor* operand : {&out, &x, &fusion.bias, &fusion.norm.gain})
    require(operand->aligned(kVectorBytes),
            "An operand of linear does not start on a 16-byte boundary. Copy it first.");
  linear_on_gpu(workspace, {*gpu, out, weight, fused}, input);
}

void ops::linear(Workspace& workspace, const Tensor& out, const Tensor& x, const Stack& weight, const Fusion& fusion) {
  if (weight.pieces.size() == 1) return linear(workspace, out, x, weight.pieces[0], fusion);
  require(!fusion.accumulate && (!weight.gated || weight.pieces.size() == 2),
          "These matrices cannot be stacked in this way.");
  const int64_t tokens = x.size(0);
  check_operand("The result of linear", out, {tokens, weight.outputs()}, x);
  const Workspace::Scope scope(workspace);
  if (stack_in_place(workspace, out, x, weight, fusion)) return;
  std::vector<Tensor> results;
  int64_t first = 0;
  for (const Matrix& piece : weight.pieces) {
    const Tensor place = weight.gated ? Tensor() : out.slice(1, first, piece.rows());
    const bool in_place = place && tokens == 1 && place.aligned(kVectorBytes);
    results.push_back(in_place ? place
                               : workspace.take(weight.gated ? DType::kFloat32 : out.dtype(), {tokens, piece.rows()}));
    linear(workspace, results.back(), x, piece,
           {.norm = fusion.norm, .bias = part_of(workspace, fusion.bias, first, piece.rows())});
    if (place && !in_place) copy(place, results.back());
    first += piece.rows();
  }
  if (weight.gated)
    with_wide_output(workspace, out, false,
                     [&](const Tensor& result) { glu(workspace, result, results[0], results[1], fusion.activation); });
}

DType ops::activation_dtype(const Device& device, DType dtype) {
  return device.is_gpu() && dtype == DType::kBFloat16 ? dtype : DType::kFloat32;
}

reference::Floats reference::linear(const Floats& x, const Floats& weight, int64_t cols, const Floats& bias) {
  Floats out;
  for (int64_t token = 0; token < std::ssize(x) / cols; ++token) {
    for (int64_t row = 0; row < std::ssize(weight) / cols; ++row) {
      double sum = bias.empty() ? 0 : bias[row];
      for (int64_t k = 0; k < cols; ++k) sum += double{x[token * cols + k]} * weight[row * cols + k];
      out.push_back(static_cast<float>(sum));
    }
  }
  return out;
}

}  // namespace anywarp
