// The JSON that the C API returns. anywarp.h lists the keys.
#pragma once

#include <string>

#include "engine/replicas.h"
#include "runtime/planned_model.h"
#include "tools/bench.h"
#include "tools/doctor/doctor.h"
#include "tools/precompile.h"
#include "tools/quantize/quantize_model.h"

namespace anywarp {

std::string devices_json();
std::string files_json(const Model& model);
std::string model_json(const Replicas& replicas);
std::string plan_json(std::span<const std::unique_ptr<PlannedModel>> stages);
std::string stats_json(const Replicas& replicas);
std::string bench_json(const LoadedModel& model, const BenchOptions& options, const BenchResult& result);
std::string written_json(const gguf::Written& written);
std::string doctor_json(const doctor::Report& report);
std::string compile_json(const Precompiled& result);
std::string target_json(const Target& target);

}  // namespace anywarp
