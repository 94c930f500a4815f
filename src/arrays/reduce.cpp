#include "arrays/reduce.h"

#include <limits>

#include "arrays/cpu_loops.h"
#include "arrays/float64.h"
#include "arrays/launch.h"
#include "arrays/map.h"
#include "kernels/shared/array_folds.h"

namespace anywarp::arrays {
namespace {

constexpr int kLoadsInFlight = 4;
constexpr int kLoadsPerThread = 16;  // at least, before threads or blocks share a result
constexpr int kBlocksPerCore = 16;   // that a launch aims for
constexpr int kLineThreads = 8;      // whose loads make up a line of the cache
constexpr int64_t kHostSpan = 1 << 16;

struct Fold {
  Reduction reduction;
  DType operand;  // the type whose values are folded
  DType result;
};

Fold fold_named(std::string_view name, DType dtype) {
  const Kind kind = kind_of(dtype);
  const DType total = kind == Kind::kReal ? dtype : kind == Kind::kUnsigned ? DType::kUInt64 : DType::kInt64;
  if (name == "sum" || name == "prod")
    return {name == "sum" ? kSum : kProd, kind == Kind::kReal ? dtype : DType::kInt64, total};
  if (name == "min" || name == "max") return {name == "min" ? kMin : kMax, dtype, dtype};
  if (name == "argmin" || name == "argmax") return {name == "argmin" ? kArgMin : kArgMax, dtype, DType::kInt64};
  if (name == "any" || name == "all") return {name == "any" ? kSum : kProd, DType::kInt64, DType::kBool};
  require(name == "mean", "There is no reduction called '{}'.", name);
  const DType real = kind == Kind::kReal ? dtype : DType::kFloat64;
  return {kSum, real, real};
}

ULong identity_of(int reduction, DType work) {
  const auto identity = [&]<class Work>(Work) {
    using Limits = std::numeric_limits<Work>;
    if (reduction == kSum || reduction == kProd) return bits_of<Work>(reduction == kProd ? 1 : 0);
    if (reduction == kMin || reduction == kArgMin) return bits_of(kIsReal<Work> ? Limits::infinity() : Limits::max());
    return bits_of<Work>(kIsReal<Work> ? -Limits::infinity() : Limits::min());
  };
  return work == DType::kInt32 ? identity(int32_t{}) : with_work(work, identity);
}

// The elements that a thread loads at once: of one result if `along`, and otherwise of neighbouring results.
int load_length(const ReduceArguments& args) {
  const Axes& axes = args.along ? args.folded : args.kept;
  const Axes& others = args.along ? args.kept : args.folded;
  const Strides& other_strides = args.along ? args.kept_strides[0] : args.folded_strides[0];
  const int64_t longest = ops::kVectorBytes / size_of(static_cast<DType>(args.in.type));
  for (int run = static_cast<int>(std::min<int64_t>(longest, args.along ? 16 : 8)); run > 1; run /= 2) {
    if (has_runs(args.in, axes, args.along ? args.folded_strides[0] : args.kept_strides[0], run) &&
        ((args.along && axes.rank == 1) || axes.sizes[0] % run == 0) &&
        std::all_of(other_strides.of, other_strides.of + others.rank, [&](Long stride) { return stride % run == 0; }))
      return run;
  }
  return 1;
}

// One pass over the input: how it is shared out, and then its launch.
class Pass {
 public:
  // If `large`, a GPU gets a kernel for this very case.
  Pass(Device& device, const ReduceArguments& given, DType work, bool large, bool may_split)
      : args(given), device_(device), work_(work), large_(large) {
    const Long folded_step = args.folded.count > 1 ? std::abs(args.folded_strides[0].of[0]) : INT64_MAX;
    args.along = args.kept.count == 1 || folded_step < std::abs(args.kept_strides[0].of[0]);
    args.span = std::max<Long>(args.folded.count, 1);
    if (const GpuDevice* gpu = ops::gpu_of(device)) {
      share_among_blocks(*gpu, may_split);
    } else {
      args.along = args.kept.count < 8 || (args.along && args.folded.count >= 32);
      if (may_split) args.span = std::min<Long>(args.span, args.along ? kHostSpan : kHostSpan / 64);
    }
  }

  int64_t pieces() const { return std::max<int64_t>(1, ceil_div(args.folded.count, args.span)); }

  void run() {
    args.identity = identity_of(args.reduction, work_);
    GpuDevice* gpu = ops::gpu_of(device_);
    if (gpu == nullptr) return reduce_on_cpu(device_, args, work_);
    gpu->launch(Kernel("arrays/array_reduce", ops::kBlockThreads)
                    .type("Work", work_)
                    .constant("kReduction", large_ ? args.reduction : kAsGiven)
                    .constant("kIn", large_ ? args.in.type : kAsGiven)
                    .constant("kRank", large_ && args.folded.rank == 1 ? 1 : kAsGiven)
                    .constant("kTurns", large_ ? kLoadsInFlight : 1)
                    .constant("kAlong", along_)
                    .constant("kAcross", across_),
                {blocks(), pieces()}, args);
  }

  ReduceArguments args;

 private:
  int64_t blocks() const { return ceil_div(args.kept.count / across_, ops::kBlockThreads / args.depth); }

  void share_among_blocks(const GpuDevice& gpu, bool may_split) {
    (args.along ? along_ : across_) = large_ ? load_length(args) : 1;
    const int64_t wanted = int64_t{kBlocksPerCore} * gpu.target().cores;
    const int64_t loads = ceil_div(args.span, along_);
    // Across results, a block stays wide enough to read long lines, unless there are too few of them.
    const int64_t least_width = args.along ? 1 : std::min<int64_t>(4 * kLineThreads, args.kept.count / across_);
    args.depth = 1;
    while (int64_t{2} * args.depth * least_width <= ops::kBlockThreads && args.depth < loads &&
           ((args.along && (args.depth < kLineThreads || int64_t{2} * args.depth * kLoadsPerThread <= loads)) ||
            (blocks() < wanted && (!large_ || int64_t{2} * args.depth * kLoadsInFlight <= loads))))
      args.depth *= 2;
    const int64_t pieces = may_split ? std::min(wanted / blocks(), loads / args.depth / kLoadsPerThread) : 1;
    if (pieces > 1) args.span = round_up(ceil_div(args.span, pieces), int64_t{args.depth} * along_ * kLoadsInFlight);
  }

  Device& device_;
  DType work_;
  bool large_;
  int along_ = 1;
  int across_ = 1;
};

void run_passes(Device& device, const ReduceArguments& args, DType work) {
  const GpuDevice* gpu = ops::gpu_of(device);
  const bool large = gpu != nullptr && is_large(*gpu, args.kept.count * args.folded.count);
  if (large && args.reduction >= kMin) work = narrowed_work(work, static_cast<DType>(args.in.type));
  Pass first(device, args, work, large, true);
  if (first.pieces() == 1) return first.run();
  const Tensor partials = empty(work, {first.pieces(), args.kept.count});
  const Tensor places = args.reduction >= kArgMin ? empty(DType::kInt64, partials.shape()) : Tensor();
  first.args.out = elements_of(partials);
  first.args.partial_places = places.data<Long>();
  first.args.partial = true;
  first.run();

  ReduceArguments rest = args;
  rest.in = first.args.out;
  rest.partial_places = first.args.partial_places;
  rest.folded = {.count = first.pieces(), .sizes = {first.pieces()}, .rank = 1};
  rest.folded_strides[0] = {{args.kept.count}};
  for (int axis = 0; axis < args.kept.rank; ++axis)
    rest.kept_strides[0].of[axis] = axis == 0 ? 1 : rest.kept_strides[0].of[axis - 1] * args.kept.sizes[axis - 1];
  // The kernel for small arrays waits for each load in turn, which here would add a tenth to the time.
  Pass(device, rest, work, large, false).run();
}

}  // namespace

Tensor reduce(std::string_view name, const Tensor& array, const Shape& axes, bool keepdims) {
  const Fold fold = fold_named(name, array.dtype());
  const Tensor in = name == "any" || name == "all" ? as_type(array, DType::kBool) : array;
  Shape kept = in.shape();
  Shape folded;
  for (int axis = 0; axis < kept.rank(); ++axis) folded.push_back(1);
  std::array<bool, kMaxAxes> is_folded{};
  for (const int64_t given : axes) {
    const int axis = checked_axis(given, kept.rank());
    require(!std::exchange(is_folded[axis], true), "The axes {} name one twice.", axes);
    std::swap(kept[axis], folded[axis]);
  }
  require(fold.reduction < kMin || folded.count() > 0, "There is no {} of no elements.", name);

  const DType work = work_type(fold.operand);
  const Tensor out = empty(fold.result, kept);
  ReduceArguments args{.out = elements_of(out),
                       .in = elements_of(in),
                       .reduction = fold.reduction,
                       .divisor = name == "mean" ? folded.count() : 1};
  args.kept = plan_walk(kept, std::array{&in.strides(), &out.strides()}, args.kept_strides, true);
  args.folded = plan_walk(folded, std::array{&in.strides()}, args.folded_strides, fold.reduction < kArgMin);
  if (needs_host(work)) {
    compute_on_host(out, {in}, [&](const Tensor& result, const auto& copies) {
      copy(result, reduce(name, std::get<Tensor>(copies[0]), axes, true));
    });
  } else if (out.count() > 0) {
    run_passes(in.device(), args, work);
  }

  Shape shape;
  for (int axis = 0; axis < kept.rank(); ++axis) {
    if (keepdims || !is_folded[axis]) shape.push_back(kept[axis]);
  }
  return out.reshape(shape);
}

}  // namespace anywarp::arrays
