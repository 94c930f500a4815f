#include "ops/rows/embedding.h"

#include <algorithm>

#include "ops/gemm/linear_gpu.h"

namespace anywarp {
namespace ops {
namespace {

void check_lookup(const Tensor& out, const Tensor& table, int64_t cols, const Tensor& ids) {
  check_float("The result of a lookup", out, 2);
  check_operand("The result of a lookup", out, {ids.count(), cols}, table);
  check_operand("The list of ids", ids, {ids.count()}, out);
  check_dtype("The list of ids", ids, DType::kInt32);
}

void look_up_on_gpu(GpuDevice& gpu, const Tensor& out, const Tensor& table, const Tensor& ids,
                    const Tensor& last_tokens, float scale) {
  gpu.launch(Kernel("rows/embedding", kBlockThreads)
                 .type("Out", out.dtype())
                 .type("Element", table.dtype())
                 .constant("kCols", out.size(1))
                 .constant("kStride", table.size(1))
                 .constant("kRun", run_length(out.size(1), 8, {&out, &table})),
             {ids.count()},
             EmbeddingArguments{out.data(), table.data(), ids.data<int>(), last_tokens.data<int>(), scale});
}

}  // namespace

void embedding(Workspace& workspace, const Tensor& out, const Matrix& table, const Tensor& ids,
               const Tensor& last_tokens, float scale) {
  check_lookup(out, table.tensor(), table.cols(), ids);
  require(!table.column_order(), "An embedding must have its columns in order.");
  if (out.device().is_gpu() && table.quantized()) return expand_on_gpu(out, table, ids, last_tokens, scale);
  if (GpuDevice* gpu = gpu_of(out.device())) return look_up_on_gpu(*gpu, out, table.tensor(), ids, last_tokens, scale);
  with_wide_output(workspace, out, false, [&](const Tensor& result) {
    for_pieces(out.device(), ids.count(), table.cols(), [&](int64_t first, int64_t count) {
      for (int64_t i = first; i < first + count; ++i) {
        const int32_t id = ids.data<int32_t>()[i];
        const int32_t row = id < 0 ? std::max(last_tokens.data<int32_t>()[-1 - id], 0) : id;
        float* const to = result.data<float>() + i * table.cols();
        table.quantized() ? cpu::unpack_row(table.quant_panels(), row, to) : cpu::unpack_row(table.panels(), row, to);
        if (scale != 1) std::transform(to, to + table.cols(), to, [=](float value) { return value * scale; });
      }
    });
  });
}

void gather_rows(const Tensor& out, const Tensor& x, const Tensor& ids) {
  check_float("The input of gather_rows", x, 2);
  check_operand("The input of gather_rows", x, x.shape(), out);
  check_dtype("The input of gather_rows", x, DType::kFloat32);
  const int64_t cols = x.size(1);
  check_lookup(out, x, cols, ids);
  if (GpuDevice* gpu = gpu_of(out.device())) return look_up_on_gpu(*gpu, out, x, ids, {}, 1);
  check_dtype("The result of gather_rows", out, DType::kFloat32);
  for_pieces(out.device(), ids.count(), cols, [&](int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; ++i)
      std::copy_n(x.data<float>() + ids.data<int32_t>()[i] * cols, cols, out.data<float>() + i * cols);
  });
}

}  // namespace ops

reference::Floats reference::embedding(const Floats& table, int64_t cols, std::span<const int32_t> ids) {
  Floats out;
  for (const int32_t id : ids) out.insert(out.end(), table.begin() + id * cols, table.begin() + (id + 1) * cols);
  return out;
}

}  // namespace anywarp
