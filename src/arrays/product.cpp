#include "arrays/product.h"

#include <cstring>

#include "arrays/cpu_loops.h"
#include "arrays/elementwise.h"
#include "arrays/float64.h"
#include "arrays/launch.h"
#include "arrays/map.h"
#include "arrays/reduce.h"

namespace anywarp::arrays {
namespace {

constexpr int64_t kLeastTiledResults = 256;   // of a matrix. A thread to each result is faster for fewer
constexpr int64_t kLeastBlasTerms = 1 << 21;  // of each product in a batch, which gets a call of its own
constexpr int64_t kLeastPackedRows = 8;       // that share the cost of repacking b on the CPU
constexpr int64_t kLeastWideSide = 24;        // of a matrix of float64 or of integers that gets tiles
constexpr int64_t kLongSum = 1024;
constexpr int kTeam = 32;  // threads that may share a result of the plain product

// out: dense [..., rows, cols]; a: [..., rows, depth]; b: [..., cols, depth].
struct Factors {
  Tensor out;
  Tensor a;
  Tensor b;

  int64_t rows() const { return out.size(out.shape().rank() - 2); }
  int64_t cols() const { return out.size(out.shape().rank() - 1); }
  int64_t depth() const { return a.size(a.shape().rank() - 1); }
  Shape batch() const { return part_of(out.shape(), 0, out.shape().rank() - 2); }

  ProductArguments arguments() const {
    const int last = out.shape().rank() - 1;
    const Shape left = broadcast_to(a, joined(batch(), {rows(), depth()})).strides();
    const Shape right = broadcast_to(b, joined(batch(), {cols(), depth()})).strides();
    ProductArguments args{.out = elements_of(out),
                          .a = elements_of(a),
                          .b = elements_of(b),
                          .rows = rows(),
                          .cols = cols(),
                          .depth = depth(),
                          .pitches = {left[last - 1], right[last - 1]},
                          .steps = {left[last], right[last]}};
    args.batch = plan_walk(batch(), std::array{&left, &right}, args.strides, false);
    return args;
  }
};

// Calls visit(out, a, b) with the addresses of each product of the batch.
template <class Visit>
void for_matrices(const ProductArguments& args, const Visit& visit) {
  const auto address = [](const Elements& elements, Long offset) {
    return static_cast<std::byte*>(elements.data) + offset * size_of(static_cast<DType>(elements.type));
  };
  for (Long matrix = 0; matrix < args.batch.count; ++matrix) {
    Long at[2];
    locate<kAsGiven>(at, args.batch, args.strides, matrix);
    visit(address(args.out, matrix * args.rows * args.cols), address(args.a, at[0]), address(args.b, at[1]));
  }
}

void multiply_plainly(const Factors& given, DType dtype) {
  const DType work = kind_of(dtype) == Kind::kReal ? work_type(dtype) : DType::kInt64;
  Factors factors{given.out, as_type(given.a, work), given.b};
  GpuDevice* gpu = ops::gpu_of(given.out.device());
  // With few columns, as for a matrix times a vector, neighbouring threads read along one row of a.
  const bool in_teams = gpu != nullptr && !is_float(dtype) && given.cols() <= given.rows() &&
                        given.depth() >= int64_t{2} * kTeam && factors.a.strides()[factors.a.shape().rank() - 1] == 1;
  if (in_teams) {
    factors.b = as_dense(given.b, work);
  } else if (given.b.dtype() != work || given.rows() >= kLeastPackedRows) {
    // Neighbouring results read neighbouring elements of b, if its rows lie together.
    factors.b = last_axes_swapped(as_dense(last_axes_swapped(given.b), work));
  }
  if (gpu == nullptr) return multiply_on_cpu(given.out.device(), factors.arguments(), work);
  const int team = in_teams ? kTeam : 1;
  gpu->launch(Kernel("arrays/array_plain_product", ops::kBlockThreads).type("Work", work).constant("kTeam", team),
              striding_grid(*gpu, given.out.count() * team), factors.arguments());
}

void multiply_wide(GpuDevice& gpu, const Factors& given, DType dtype) {
  const DType work = dtype == DType::kFloat64 ? dtype : DType::kInt64;
  const Factors factors{given.out.dtype() == work ? given.out : empty(work, given.out.shape()), as_type(given.a, work),
                        as_type(given.b, work)};
  const ProductArguments args = factors.arguments();
  const auto blocks = [&](int64_t side) {
    return args.batch.count * ceil_div(args.rows, side) * ceil_div(args.cols, side);
  };
  const bool large =
      work == DType::kFloat64 && std::min(args.rows, args.cols) > 64 && blocks(128) >= gpu.target().cores;
  const int side = large ? 128 : 64;
  gpu.launch(Kernel("arrays/array_wide_product", ops::kBlockThreads).type("Work", work).constant("kSide", side),
             {blocks(side)}, args);
  copy(given.out, factors.out);
}

// Dense, with zeros that fill each row to whole vectors.
Tensor in_whole_vectors(const Tensor& operand, DType dtype) {
  const int last = operand.shape().rank() - 1;
  Shape shape = operand.shape();
  shape[last] = round_up(shape[last], ops::kVectorBytes / size_of(dtype));
  if (shape == operand.shape()) return as_dense(operand, dtype);
  Tensor padded = empty(dtype, shape);
  fill(padded, 0);
  copy(padded.slice(last, 0, operand.size(last)), operand);
  return padded;
}

void multiply_on_tiles(GpuDevice& gpu, const Factors& given, DType dtype) {
  constexpr int kDepthBytes = 64;
  const Target& target = gpu.target();
  const Factors factors{given.out, in_whole_vectors(given.a, dtype), in_whole_vectors(given.b, dtype)};
  const ProductArguments args = factors.arguments();
  const int64_t terms = args.rows * args.cols * args.depth;
  if (target.has_blas(dtype) && terms >= kLeastBlasTerms * std::min<int64_t>(args.batch.count, 256) &&
      std::max({args.rows, args.cols, args.depth}) <= INT32_MAX)
    return for_matrices(args, [&](void* out, const void* a, const void* b) {
      gpu.multiply({out, a, b, given.out.dtype(), dtype, static_cast<int>(args.rows), static_cast<int>(args.cols),
                    static_cast<int>(args.depth), false});
    });
  const auto blocks = [&](int64_t side) {
    return args.batch.count * ceil_div(args.rows, side) * ceil_div(args.cols, side);
  };
  const bool matrix_unit = target.has_matrix_unit(dtype);
  const int side = matrix_unit && std::min(args.rows, args.cols) > 64 && blocks(128) >= target.cores ? 128 : 64;
  gpu.launch(Kernel("arrays/array_product", 4 * target.warp_size)
                 .matrix_unit(matrix_unit)
                 .shared_memory(int64_t{4} * side * (kDepthBytes + ops::kVectorBytes))
                 .blocks_per_core(2)
                 .type("In", dtype)
                 .type("Out", given.out.dtype())
                 .constant("kSide", side)
                 .constant("kDepth", kDepthBytes / size_of(dtype)),
             {blocks(side)}, args);
}

// Through the product that models use, whose weights lie in panels.
void multiply_on_panels(CpuDevice& device, const Factors& given, DType dtype) {
  constexpr int64_t kPackedTogether = 64;
  const Factors factors{given.out.dtype() == DType::kFloat32 ? given.out : empty(DType::kFloat32, given.out.shape()),
                        as_dense(given.a, DType::kFloat32), as_dense(given.b, dtype)};
  cpu::Linear product{.tokens = given.rows(), .weight = {.dtype = dtype, .rows = given.cols(), .cols = given.depth()}};
  const Tensor panels = empty(DType::kUInt8, {cpu::packed_bytes(product.weight)});
  const Tensor scratch = empty(DType::kUInt8, {cpu::scratch_bytes(product, device.pool().size())});
  fill(panels, 0);
  product.weight.data = panels.data();
  const std::byte* packed = nullptr;
  for_matrices(factors.arguments(), [&](void* out, const void* a, const std::byte* b) {
    if (std::exchange(packed, b) != b)
      device.pool().run(ceil_div(given.cols(), kPackedTogether), [&](int64_t piece, int) {
        const int64_t first = piece * kPackedTogether;
        cpu::pack_rows(product.weight, first, std::min(kPackedTogether, given.cols() - first),
                       b + first * given.depth() * size_of(dtype));
      });
    product.out = static_cast<float*>(out);
    product.x = static_cast<const float*>(a);
    cpu::run({device.isa(), device.pool(), scratch.data<std::byte>()}, product);
  });
  copy(given.out, factors.out);
}

// A few long sums are a reduction, which many threads can share.
void multiply_by_reducing(const Factors& factors, DType dtype) {
  const DType work = kind_of(dtype) == Kind::kReal ? work_type(dtype) : DType::kInt64;
  const auto spread = [&](const Tensor& operand, const Shape& sizes) {
    return reshape(as_type(operand, work), joined(part_of(operand.shape(), 0, operand.shape().rank() - 2), sizes));
  };
  const Tensor terms =
      apply("multiply", {spread(factors.a, {factors.rows(), 1, -1}), spread(factors.b, {1, factors.cols(), -1})});
  copy(factors.out, reduce("sum", terms, {-1}));
}

void multiply(const Factors& factors, DType dtype) {
  if (factors.out.count() == 0) return;
  if (factors.depth() == 0) return fill(factors.out, 0);
  if (needs_host(dtype))
    return compute_on_host(factors.out, {factors.a, factors.b}, [&](const Tensor& result, const auto& copies) {
      multiply({result, std::get<Tensor>(copies[0]), std::get<Tensor>(copies[1])}, dtype);
    });
  Device& device = factors.out.device();
  const int64_t results = factors.rows() * factors.cols();
  if (results <= 4 && factors.depth() >= kLongSum && factors.out.shape().rank() < kMaxAxes)
    return multiply_by_reducing(factors, dtype);
  GpuDevice* gpu = ops::gpu_of(device);
  if (gpu != nullptr && !is_float(dtype) && std::min(factors.rows(), factors.cols()) >= kLeastWideSide)
    return multiply_wide(*gpu, factors, dtype);
  if (!is_float(dtype) || (results < kLeastTiledResults && factors.depth() < kLongSum) ||
      (gpu == nullptr && factors.rows() < kLeastPackedRows && factors.b.strides()[factors.b.shape().rank() - 2] == 1))
    return multiply_plainly(factors, dtype);
  gpu ? multiply_on_tiles(*gpu, factors, dtype) : multiply_on_panels(ops::cpu_of(device), factors, dtype);
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, bool wide) {
  const int a_rank = a.shape().rank();
  const int b_rank = b.shape().rank();
  require(a_rank > 0 && b_rank > 0 && a.size(a_rank - 1) == b.size(std::max(b_rank - 2, 0)),
          "Cannot multiply matrices of the shapes {} and {}. The last size of the first must be the last but one of "
          "the second.",
          a.shape(), b.shape());
  const DType dtype = promote(a.dtype(), b.dtype());
  const int64_t depth = a.size(a_rank - 1);
  Shape shape = broadcast_shapes(part_of(a.shape(), 0, a_rank - 2), part_of(b.shape(), 0, b_rank - 2));
  const Shape batch = shape;
  const int64_t rows = a_rank > 1 ? a.size(a_rank - 2) : 1;
  const int64_t cols = b_rank > 1 ? b.size(b_rank - 1) : 1;
  if (a_rank > 1) shape.push_back(rows);
  if (b_rank > 1) shape.push_back(cols);
  Tensor out = empty(wide && is_float(dtype) ? DType::kFloat32 : dtype, shape);
  const Tensor right = b_rank > 1 ? last_axes_swapped(b) : reshape(b, {1, depth});
  if (b_rank <= 2) {  // then all the rows of a are one matrix
    multiply({out.reshape({batch.count() * rows, cols}), reshape(a, {batch.count() * rows, depth}), right}, dtype);
  } else {
    multiply({out.reshape(joined(batch, {rows, cols})), a_rank > 1 ? a : reshape(a, {1, depth}), right}, dtype);
  }
  return out;
}

}  // namespace anywarp::arrays
