#include "arrays/float64.h"

#include "arrays/map.h"
#include "core/log.h"

namespace anywarp::arrays {

bool proves_float64() {
  constexpr double kTolerance = 0x1p-48;
  const std::array<double, 4> values = {1 + 0x1p-40, 0.1, 123.456789012345, 1e-60};  // none is a float32
  const std::string& id = ArrayDevice::in_turn().device().id();
  const Tensor x = empty(DType::kFloat64, {std::ssize(values)});
  const Tensor out = empty(x.dtype(), x.shape());
  x.upload(values.data());
  try {
    for (const Function function : {kAdd, kMultiply, kDivide, kSqrt, kExp, kLog, kSin}) {
      std::array<double, 4> results{};
      map(function, DType::kFloat64, out, {x, x.slice(0, x.count() - 1, x.count(), -1)});
      out.download(results.data());
      for (size_t i = 0; i < values.size(); ++i) {
        const double expected = evaluate(function, values[i], values[values.size() - 1 - i]);
        if (!(std::abs(results[i] - expected) <= kTolerance * std::abs(expected)))
          throw Error(Status::kDevice, "It gave {} in place of {}.", results[i], expected);
      }
    }
    return true;
  } catch (const Error& error) {
    if (error.status() != Status::kDevice) throw;
    log(LogLevel::kInfo, "{} cannot compute in float64, so the host will. {}", id, error.what());
    return false;
  }
}

bool needs_host(DType dtype) { return dtype == DType::kFloat64 && !ArrayDevice::in_turn().has_float64(); }

void compute_on_host(const Tensor& out, std::vector<Operand> inputs,
                     const std::function<void(const Tensor&, const std::vector<Operand>&)>& compute) {
  if (out.count() == 0) return;
  static std::once_flag warned;
  std::call_once(warned, [&] {
    log(LogLevel::kWarning, "{} has no float64, so that work goes to the host, which is slow. Use float32 arrays.",
        out.device().id());
  });
  ArrayDevice& host = ArrayDevice::open("cpu");
  const auto empty_on_host = [&](const Tensor& like) {
    const ArrayDevice::Turn turn(host);
    return empty(like.dtype(), like.shape());
  };
  for (Operand& input : inputs) {
    Tensor* array = std::get_if<Tensor>(&input);
    if (array == nullptr) continue;
    const Tensor dense = as_dense(*array, array->dtype());
    *array = empty_on_host(dense);
    if (dense.count() > 0) dense.download(array->data());
  }
  const Tensor result = empty_on_host(out);
  {
    const ArrayDevice::Turn turn(host);
    compute(result, inputs);
  }
  const Tensor arrived = out.contiguous() ? out : empty(out.dtype(), out.shape());
  arrived.upload(result.data());
  out.device().synchronize();  // `result` is about to be dropped
  copy(out, arrived);
}

}  // namespace anywarp::arrays
