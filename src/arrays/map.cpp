#include "arrays/map.h"

#include "arrays/cpu_loops.h"
#include "arrays/float64.h"
#include "arrays/launch.h"

namespace anywarp::arrays {
namespace {

constexpr int kLongestRun = 8;
constexpr int kRunsInFlight = 2;
constexpr int kElementsInFlight = 4;  // of a thread, where they do not lie together

// The elements that a thread moves in one access: a whole vector of the widest operand, if all operands allow it.
int run_of(const MapArguments& args) {
  int64_t widest = 1;
  for (const Elements& operand : args.operands) {
    if (operand.data != nullptr) widest = std::max(widest, size_of(static_cast<DType>(operand.type)));
  }
  for (int run = std::min<int>(kLongestRun, static_cast<int>(ops::kVectorBytes / widest)); run > 1; run /= 2) {
    bool suits = args.axes.rank == 1 || args.axes.sizes[0] % run == 0;
    for (int i = 0; i < 4; ++i)
      suits = suits && (args.strides[i].of[0] == 0 || has_runs(args.operands[i], args.axes, args.strides[i], run));
    if (suits) return run;
  }
  return 1;
}

constexpr std::array kOperandNames = {"kOut", "kA", "kB", "kC"};

// Every small array takes it, and such a call is bound by the host's time. So it is described only once.
const Kernel& small_map_kernel(DType work) {
  return *with_work(work, [&](auto /*one kernel for each*/) {
    static const Kernel* const kernel = [&] {
      auto* const made = new Kernel("arrays/array_map", ops::kBlockThreads);
      for (const char* name : kOperandNames) made->constant(name, kAsGiven);
      made->type("Work", work).constant("kFunction", kAsGiven).constant("kRank", kAsGiven);
      return &made->constant("kRun", 1).constant("kTurns", 1).constant("kRepeated", 0);
    }();
    return kernel;
  });
}

void map_on_gpu(GpuDevice& gpu, const MapArguments& args, DType dtype, DType work) {
  if (!is_large(gpu, args.axes.count))
    return gpu.launch(small_map_kernel(work), {ceil_div(args.axes.count, ops::kBlockThreads)}, args);
  const int run = run_of(args);
  const int turns = run > 1 ? kRunsInFlight : kElementsInFlight;
  Kernel kernel("arrays/array_map", ops::kBlockThreads);
  int repeated = 0;
  for (int i = 0; i < 4; ++i) {
    const Elements& operand = args.operands[i];
    kernel.constant(kOperandNames[i], operand.data ? operand.type : kNumber);
    if (run > 1 && operand.data != nullptr && args.strides[i].of[0] == 0) repeated |= 1 << (i - 1);
  }
  kernel.type("Work", narrowed_work(work, dtype))
      .constant("kFunction", args.function)
      .constant("kRank", args.axes.rank <= 3 ? args.axes.rank : kAsGiven)
      .constant("kRun", run)
      .constant("kTurns", turns)
      .constant("kRepeated", repeated);
  gpu.launch(kernel, {ceil_div(args.axes.count, int64_t{ops::kBlockThreads} * run * turns)}, args);
}

// False unless this is a large copy between arrays whose elements lie together along different axes.
bool transpose_on_gpu(GpuDevice& gpu, const MapArguments& args, DType dtype) {
  constexpr int kSide = 64;
  const Axes& axes = args.axes;
  const auto& [out, in, unused, unused_too] = args.strides;
  const auto down = std::find(in.of, in.of + axes.rank, 1) - in.of;
  if (args.function != kCopy || args.operands[0].type != args.operands[1].type || !is_large(gpu, axes.count) ||
      out.of[0] != 1 || down == 0 || down == axes.rank || std::min(axes.sizes[0], axes.sizes[down]) < kSide / 4)
    return false;
  TransposeArguments transpose{.out = args.operands[0].data,
                               .in = args.operands[1].data,
                               .rows = axes.sizes[down],
                               .cols = axes.sizes[0],
                               .out_pitch = out.of[down],
                               .in_pitch = in.of[0],
                               .batch = axes,
                               .strides = {out, in}};
  transpose.batch.sizes[0] = transpose.batch.sizes[down] = 1;
  const int64_t matrices = axes.count / transpose.rows / transpose.cols;
  gpu.launch(Kernel("arrays/array_transpose", ops::kBlockThreads).type("Bits", dtype).constant("kSide", kSide),
             {matrices * ceil_div(transpose.rows, kSide) * ceil_div(transpose.cols, kSide)}, transpose);
  return true;
}

// An element is read before its own result is written, so only other overlaps do harm.
bool is_same_view(const Tensor& a, const Tensor& b) {
  return a.data() == b.data() && a.strides() == b.strides() && size_of(a.dtype()) == size_of(b.dtype());
}

}  // namespace

void map(Function function, DType dtype, const Tensor& out, std::vector<Operand> inputs) {
  check_writable(out);
  if (needs_host(dtype))
    return compute_on_host(out, std::move(inputs),
                           [&](const Tensor& result, const auto& copies) { map(function, dtype, result, copies); });
  const DType work = work_type(dtype);
  MapArguments args{.operands = {elements_of(out)}, .function = function};
  std::array<const Shape*, 4> strides = {&out.strides()};
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor* array = std::get_if<Tensor>(&inputs[i]);
    if (array == nullptr) {
      args.operands[i + 1].number = std::get<Number>(inputs[i]).computed_as(dtype, work);
      continue;
    }
    const Tensor spread = broadcast_to(*array, out.shape());
    const bool endangered = may_overlap(spread, out) && !is_same_view(spread, out);
    *array = endangered ? broadcast_to(copy_of(*array, array->dtype()), out.shape()) : spread;
    args.operands[i + 1] = elements_of(*array);
    strides[i + 1] = &array->strides();
  }
  if (out.count() == 0) return;
  args.axes = plan_walk(out.shape(), strides, args.strides, true);
  GpuDevice* gpu = ops::gpu_of(out.device());
  if (gpu == nullptr) return map_on_cpu(out.device(), args, work, static_cast<int>(inputs.size()));
  if (!transpose_on_gpu(*gpu, args, dtype)) map_on_gpu(*gpu, args, dtype, work);
}

// Within one type the bits are moved as integers. That keeps every NaN, and needs no float64.
void copy(const Tensor& out, const Tensor& in) {
  if (out.dtype() != in.dtype())
    return map(kCopy, out.dtype() == DType::kFloat64 ? out.dtype() : in.dtype(), out, {in});
  check_writable(out);
  if (out.shape() == in.shape() && is_same_view(out, in)) return;
  const DType bits = signed_type(size_of(out.dtype()));
  map(kCopy, bits, out.reinterpret(bits), {in.reinterpret(bits)});
}

void fill(const Tensor& out, const Number& value) {
  const ULong stored = value.stored_as(out.dtype());
  check_writable(out);
  if (stored == 0 && out.contiguous() && out.count() > 0) return out.device().zero(out.data(), out.bytes());
  const DType bits = signed_type(size_of(out.dtype()));
  const int unused = static_cast<int>(64 - 8 * size_of(bits));
  map(kCopy, bits, out.reinterpret(bits), {static_cast<Long>(stored << unused) >> unused});
}

Tensor copy_of(const Tensor& array, DType dtype) {
  Tensor result = empty(dtype, array.shape());
  copy(result, array);
  return result;
}

Tensor as_type(const Tensor& array, DType dtype) { return array.dtype() == dtype ? array : copy_of(array, dtype); }

Tensor as_dense(const Tensor& array, DType dtype) {
  return array.contiguous() && array.aligned(ops::kVectorBytes) ? as_type(array, dtype) : copy_of(array, dtype);
}

Tensor reshape(const Tensor& array, const Shape& shape) {
  const Shape whole = resolved(shape, array.count());
  const std::optional<Tensor> view = reshaped_view(array, whole);
  return view ? *view : copy_of(array, array.dtype()).reshape(whole);
}

}  // namespace anywarp::arrays
