#include "device/gpu/target.h"

#include <algorithm>

#include "core/error.h"
#include "core/system.h"

namespace anywarp {
namespace {

constexpr FastPath kFastPaths[] = {{"shuffle", &Features::shuffle},
                                   {"ballot", &Features::ballot, &Features::shuffle},
                                   {"half", &Features::half},
                                   {"int8_dot", &Features::int8_dot},
                                   {"float16_dot", &Features::float16_dot},
                                   {"matrix", &Features::matrix},
                                   {"matrix_float16", &Features::matrix_float16, &Features::matrix},
                                   {"matrix_bfloat16", &Features::matrix_bfloat16, &Features::matrix},
                                   {"matrix_int8", &Features::matrix_int8, &Features::matrix},
                                   {"group_matrix", &Features::group_matrix, &Features::matrix_float16},
                                   {"bulk_copy", &Features::bulk_copy, &Features::group_matrix},
                                   {"matrix_fp8", &Features::matrix_fp8, &Features::bulk_copy},
                                   {"block_matrix", &Features::block_matrix},
                                   {"async_copy", &Features::async_copy},
                                   {"early_launch", &Features::early_launch},
                                   {"graphs", &Features::graphs},
                                   {"mapped_memory", &Features::mapped_memory},
                                   {"blas", &Features::blas},
                                   {"blas_float32", &Features::blas_float32, &Features::blas},
                                   {"blas_float16", &Features::blas_float16, &Features::blas},
                                   {"blas_bfloat16", &Features::blas_bfloat16, &Features::blas}};

Features listed_in(const char* variable) {
  std::vector<std::string_view> known = {"all"};
  for (const FastPath& path : kFastPaths) known.push_back(path.name);
  Features listed;
  for (const std::string& name : split(environment(variable).value_or(""), ',')) {
    require(std::ranges::count(known, name) > 0, "{} names '{}'. Choose from {}.", variable, name, join(known));
    for (const FastPath& path : kFastPaths) listed.*path.on |= name == "all" || name == path.name;
  }
  return listed;
}

}  // namespace

std::span<const FastPath> fast_paths() { return kFastPaths; }

std::vector<std::string> names_of(const Features& features) {
  std::vector<std::string> names;
  for (const FastPath& path : kFastPaths) {
    if (features.*path.on) names.emplace_back(path.name);
  }
  return names;
}

Features consistent(Features features) {
  for (const FastPath& path : kFastPaths) features.*path.on &= path.needs == nullptr || features.*path.needs;
  return features;
}

Features chosen_features(Features usual, const Features& on_request) {
  const Features enabled = listed_in("ANYWARP_ENABLE");
  const Features disabled = listed_in("ANYWARP_DISABLE");
  for (const FastPath& path : kFastPaths)
    usual.*path.on = (usual.*path.on || (on_request.*path.on && enabled.*path.on)) && !(disabled.*path.on);
  return consistent(usual);
}

}  // namespace anywarp
