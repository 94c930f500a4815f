#include "tools/doctor/doctor.h"

#include "ops/transfer/bandwidth.h"
#include "tools/doctor/model_checks.h"
#include "tools/doctor/op_checks.h"

namespace anywarp::doctor {

Report examine(const fs::path& model, const LoadOptions& options) {
  check_options(options);
  if (!model.empty()) check_and_open(model, options);
  std::vector<DType> dtypes = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};
  if (const std::optional<DType> chosen = parse_float_dtype(options.dtype)) dtypes = {*chosen};
  int64_t done = 0;
  const auto report_progress = [&](int64_t = 0, int64_t = 0) {
    options.progress(done, 2 * std::ssize(dtypes) + (model.empty() ? 0 : 2));
  };

  const std::unique_ptr<Device> device = open_device(options.device, options.threads, /*prove_again=*/true).device;
  Report report{.device = device->id(), .device_name = device->name()};
  if (auto* gpu = dynamic_cast<GpuDevice*>(device.get())) {
    report.compiler = gpu->compiler().path();
    report.features = gpu->target().features;
    report.failures = gpu->failures();
  }
  const auto add = [&](const std::vector<Check>& checks) {
    report.checks.insert(report.checks.end(), checks.begin(), checks.end());
    ++done;
    report_progress();
  };
  for (const DType dtype : dtypes) {
    add(check_ops(*device, dtype));
    add(check_built_in_model(
        {.device = device->id(), .dtype = std::string(name_of(dtype)), .threads = options.threads}));
  }

  // A simulator's speed means nothing, and a card that has faulted cannot be measured.
  if (!device->id().starts_with("sim:")) {
    const Check measured = run_check("bandwidth", DType::kInt32, 0, [&] {
      report.read_bytes_per_s = ops::measure_read_bandwidth(*device);
      return 0;
    });
    if (!measured.passed()) report.checks.push_back(measured);
  }

  if (!model.empty()) {
    LoadOptions traced = options;
    traced.progress = report_progress;
    traced.device = "cpu";
    const Trace expected = trace_model(model, traced);
    ++done;
    traced.device = device->id();
    const Check ran = run_check("loading and running", expected.dtype, 0, [&] {
      report.stages = compare_traces(trace_model(model, traced, &expected), expected);
      return 0;
    });
    if (!ran.passed()) report.stages = {ran};
  }
  return report;
}

}  // namespace anywarp::doctor
