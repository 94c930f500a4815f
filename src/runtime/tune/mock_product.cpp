#include "runtime/tune/mock_product.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "ops/quant/packed_rows.h"
#include "ops/rows/copy.h"
#include "ops/rows/elementwise.h"

namespace anywarp {
namespace {

// The rows of both operands repeat, so that the host can check a large product quickly. The periods are primes, and so
// fit no kernel's tiles.
constexpr int64_t kMockTokens = 11;
constexpr int64_t kMockRows = 37;
constexpr int64_t kMostLaunches = 64;  // that are timed together

QuantRows mock_rows(const QuantType& type, int64_t cols) {
  constexpr int kE4m3One = 0x38;
  std::mt19937 random;
  QuantRows rows(type, kMockRows, cols);
  for (uint8_t& code : rows.codes) code = random() % (1U << type.bits) & (type.levels == Levels::kFp8 ? 0xbf : 0xff);
  for (CodebookChunk& chunk : rows.chunks) {
    std::generate_n(chunk.words, type.codebook->words(), std::ref(random));
    chunk.extra = random() % (1U << 8 * type.codebook->extra_bytes());
  }
  for (int8_t& scale : rows.sub_scales)
    scale = static_cast<int8_t>((type.fp8_sub_scales ? kE4m3One : 1) + random() % 7);
  for (uint8_t& min : rows.sub_mins) min = random() % 16;

  // Powers of two, which every type of scale holds, and such that the sums come out near 1.
  const auto set_scales = [&](float unit) {
    for (float& scale : rows.scales) scale = unit * static_cast<float>(1 + random() % 2);
    std::ranges::fill(rows.mins,
                      type.offset == Offset::kZeroPoint ? static_cast<float>(1 << (type.bits - 1)) : 4 * unit);
  };
  set_scales(1);
  std::vector<float> values(kMockRows * cols);
  dequantize(rows, values.data());
  const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  set_scales(std::ldexp(1.0F, -std::ilogb(std::sqrt(squares / kMockRows))));
  return rows;
}

// Fills `rows` by repeating the first of them, which `pattern` has.
void fill_by_repeating(const Tensor& rows, const std::vector<std::byte>& pattern, int64_t period) {
  rows.rows(0, std::min(period, rows.size(0))).upload(pattern.data());
  for (int64_t done = period; done < rows.size(0); done *= 2) {
    const int64_t count = std::min(done, rows.size(0) - done);
    ops::copy(rows.rows(done, count), rows.rows(0, count));
  }
}

// Rows of `cols` values, which are `stride` apart in the result.
std::vector<std::byte> stored_as(DType dtype, const reference::Floats& values, int64_t cols, int64_t stride) {
  std::vector<std::byte> bytes(values.size() / cols * stride * size_of(dtype));
  for (int64_t row = 0; row < std::ssize(values) / cols; ++row)
    convert(&bytes[row * stride * size_of(dtype)], dtype, &values[row * cols], DType::kFloat32, cols);
  return bytes;
}

// -1, 0 and 1 stay exact in int8 and in 16 bits, so the result does not depend on how a kernel rounds.
reference::Floats signs(int64_t count, float unit) {
  std::mt19937 random(count);
  reference::Floats values(count);
  for (float& value : values) value = unit * static_cast<float>(static_cast<int>(random() % 3) - 1);
  return values;
}

}  // namespace

MockProduct::MockProduct(GpuDevice& gpu, const ops::Problem& problem, int64_t weight_bytes)
    : gpu_(gpu), problem_(problem), storage_(std::make_shared<Storage>(gpu)), workspace_(gpu) {
  std::optional<ops::Matrix::Packing> packing;
  if (problem.quant) packing = {*problem.quant, {}};
  const auto weights = [&](const std::shared_ptr<Storage>& storage, int64_t count) {
    return ops::Matrix(storage, problem.dtype, problem.rows, problem.cols, problem.gated, packing, count);
  };
  const int64_t fitting =
      std::max<int64_t>(1, weight_bytes / weights(std::make_shared<Storage>(gpu), 1).member_bytes());
  const int64_t matrices = std::min(problem.matrices, fitting);
  const int64_t copies = std::min(fitting / matrices, kMostLaunches);
  all_weights_ = weights(storage_, copies * matrices);
  for (int64_t copy = 0; copy < copies; ++copy) copies_.push_back(all_weights_.members(copy * matrices, matrices));

  const auto add = [&](DType dtype, const Shape& shape) { return Tensor::append_to(storage_, dtype, shape); };
  x_ = add(problem.in_dtype, {matrices * problem.tokens, problem.cols});
  out_ = add(problem.out_dtype, {x_.size(0), all_weights_.outputs()});
  fusion_ = {.accumulate = problem.accumulate, .activation = problem.activation};
  if (problem.norm) fusion_.norm.gain = add(DType::kFloat32, {problem.cols});
  if (problem.bias) fusion_.bias = add(DType::kFloat32, {matrices * problem.rows});
  if (problem.grouping != kUngrouped)
    grouping_ = {.kind = problem.grouping,
                 .count = matrices,
                 .rows = problem.tokens,
                 .groups = add(DType::kInt32, {matrices, problem.grouping == kBySegment ? 3 : 1})};
}

void MockProduct::run(Workspace& workspace, const ops::Plan& plan, size_t copy) {
  const Workspace::Scope scope(workspace);
  plan.method->run(workspace, product(copy), x_, plan);
}

int64_t MockProduct::dry_run(const ops::Plan& plan) {
  Workspace workspace(gpu_);
  gpu_.dry_run([&] { run(workspace, plan, 0); });
  return workspace.bytes();
}

void MockProduct::allocate(const std::vector<ops::Plan>& plans) {
  gpu_.dry_run([&] {
    for (const ops::Plan& plan : plans) run(workspace_, plan, 0);
  });
  workspace_.allocate();
  storage_->allocate();
  gpu_.without_early_launch([&] { sums_ = reference::linear(fill_x(), fill_weights(), problem_.cols); });
  if (fusion_.bias) gpu_.zero(fusion_.bias.data(), fusion_.bias.bytes());
  std::vector<int32_t> groups;
  for (int32_t matrix = 0; matrix < grouping_.count; ++matrix) {
    const auto rows = static_cast<int32_t>(grouping_.rows);
    groups.push_back(matrix);
    if (grouping_.kind == kBySegment) groups.insert(groups.end(), {matrix * rows, rows});
  }
  if (grouping_.groups) grouping_.groups.upload(groups.data());
  gpu_.synchronize();
}

reference::Floats MockProduct::fill_weights() {
  const int64_t cols = problem_.cols;
  reference::Floats values = signs(kMockRows * cols, std::ldexp(1.0F, -std::ilogb(cols) / 2));
  std::vector<std::byte> bytes = stored_as(problem_.dtype, values, cols, all_weights_.stride());
  if (problem_.quant) {
    const QuantRows rows = mock_rows(*problem_.quant, cols);
    const ops::PackedRows layout(rows.type, cols);
    bytes.resize(kMockRows * layout.row_bytes());
    layout.pack(rows, bytes.data());
    dequantize(rows, values.data());
  }
  fill_by_repeating(all_weights_.tensor(), bytes, kMockRows);
  return values;
}

reference::Floats MockProduct::fill_x() {
  reference::Floats values = signs(kMockTokens * problem_.cols, 1);
  fill_by_repeating(x_, stored_as(x_.dtype(), values, problem_.cols, problem_.cols), kMockTokens);
  if (!problem_.norm) return values;
  const reference::Floats gain(problem_.cols, 1);
  fusion_.norm.gain.upload(gain.data());
  return reference::rms_norm(values, gain, fusion_.norm.eps);
}

reference::Floats MockProduct::expected_row(int64_t row) const {
  const int64_t outputs = out_.size(1);
  const auto part = [&](int64_t first) {
    reference::Floats sums(outputs);
    for (int64_t i = 0; i < outputs; ++i)
      sums[i] = sums_[row % kMockTokens * kMockRows + (row / problem_.tokens * problem_.rows + first + i) % kMockRows];
    return sums;
  };
  return problem_.gated ? reference::glu(part(0), part(outputs), problem_.activation) : part(0);
}

bool MockProduct::computes_right(const ops::Plan& plan) {
  constexpr int64_t kCheckedRows = 32;
  constexpr double kTolerance = 0.05;  // a weight that is rounded to bfloat16 moves a sum by about 0.002
  gpu_.zero(out_.data(), out_.bytes());
  run(workspace_, plan, 0);
  std::vector<std::byte> stored(out_.bytes() / out_.size(0));
  reference::Floats got(out_.size(1));
  // An odd step reaches every place in a tile.
  for (int64_t row = out_.size(0) - 1; row >= 0; row -= out_.size(0) / kCheckedRows | 1) {
    out_.rows(row, 1).download(stored.data());
    convert(got.data(), DType::kFloat32, stored.data(), out_.dtype(), out_.size(1));
    reference::Floats& expected = expected_rows_[row];
    if (expected.empty()) expected = expected_row(row);
    const double usual = std::sqrt(std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0) /
                                   static_cast<double>(expected.size()));
    const auto is_near = [&](float a, float b) { return std::abs(a - b) <= kTolerance * (usual + std::abs(b)); };
    if (!std::ranges::equal(got, expected, is_near)) return false;
  }
  return true;
}

// As a step would run it: in a graph, if it has few enough tokens.
double MockProduct::seconds(const ops::Plan& plan) {
  constexpr double kRunSeconds = 0.002;
  const std::unique_ptr<TimedEvent> start = gpu_.make_timed_event();
  const std::unique_ptr<TimedEvent> end = gpu_.make_timed_event();
  const auto time = [&](const std::function<void()>& work) {
    start->record();
    work();
    end->record();
    end->wait();
    return end->seconds_since(*start);
  };
  const double once = time([&] { run(workspace_, plan, 0); });
  if (once > 10 * kRunSeconds) return once;

  const int64_t launches = std::min<int64_t>(kMostLaunches, std::lround(kRunSeconds / std::max(once, 1e-6)) + 1);
  const auto launch_all = [&] {
    for (int64_t i = 1; i <= launches; ++i) run(workspace_, plan, i % copies_.size());
  };
  const bool replays =
      problem_.tokens <= ops::kMaxGraphTokens && plan.method != &ops::kBlas && plan.method != &ops::kUnpacked;
  double least = INFINITY;
  for (int turn = 0; turn < 4; ++turn)
    least = std::min(least, time([&] { replays ? gpu_.replay(0, launch_all) : launch_all(); }));
  gpu_.forget_graphs();
  return least / static_cast<double>(launches);
}

}  // namespace anywarp
