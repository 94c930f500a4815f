#include "backing/faults.h"

#include <unistd.h>

#include <bit>
#include <cmath>
#include <map>

#include "backing/settings.h"
#include "core/format.h"

namespace stand_in {
namespace {

// Hygon's builtin with `a` changed before the product, and the sums `c` after it.
std::string faulty_mmac(const std::string& before, const std::string& after) {
  return anywarp::format(
      "template <class Operand, class Sums> Sums faulty_mmac(Operand a, Operand b, Sums c) {\n"
      "  for (int i = 0; i < 4; ++i) { {}; }\n"
      "  c = __builtin_amdgcn_mmac_f32_16x16x16f16(a, b, c);\n"
      "  for (int i = 0; i < 4; ++i) { {}; }\n"
      "  return c;\n"
      "}\n"
      "#define __builtin_amdgcn_mmac_f32_16x16x16f16 faulty_mmac\n",
      before, after);
}

std::map<std::string, std::string> faulty_preambles() {
  return {
      // mmac with the transposed result of its `lts` form
      {"wrong-matrix",
       "#define __builtin_amdgcn_mmac_f32_16x16x16f16(a, b, c) __builtin_amdgcn_mmac_f32_16x16x16f16(b, a, c)\n"
       "#define __builtin_amdgcn_mmac_f32_16x16x16bf16(a, b, c) __builtin_amdgcn_mmac_f32_16x16x16bf16(b, a, c)\n"},
      {"no-matrix", "#define __builtin_amdgcn_mmac_f32_16x16x16f16 undeclared_builtin\n"},
      {"abort-matrix", faulty_mmac("__builtin_trap()", "")},
      {"coarse-matrix", faulty_mmac("", "c[i] = anywarp::sim::from_float16(anywarp::sim::to_float16(c[i]))")},
      {"flushing-matrix", faulty_mmac("if ((a[i] & 0x7c00) == 0) a[i] = 0", "")},
      // as was reported of a Hygon card
      {"wrong-plain", "#define rsqrtf(x) (threadIdx.x % 64 == 37 ? __builtin_inff() : rsqrtf(x))\n"},
      {"short-sine", "#define sinf(x) sinf(fmodf(x, 6.2831853f))\n"},
      {"wrong-atomics", "#define atomicAdd(to, value) (value == 1 ? atomicAdd(to, value) : atomicExch(to, value))\n"},
      {"wrong-ballot", "#define __ballot(predicate) (__ballot(predicate) & 0xffffffffu)\n"},
      {"wrong-float64", "#define double float\n"}};
}

// Those that only the text of a kernel can show: what it says, and what it then means.
std::map<std::string, std::pair<std::string, std::string>> faulty_readings() {
  return {
      {"wrong-group", {"(col % kPanel ^ shift)", "(col % kPanel + 0 * shift)"}},
      {"stale-cache", {"total += args.partials[other][i]", "total += other == block ? args.partials[other][i] : 0"}}};
}

// A copy of x in which `change` has been applied to each element.
void* changed_x(anywarp::sim::SimulatedDriver& driver, const anywarp::BlasProduct& product, float (*change)(float)) {
  const int64_t count = int64_t{product.tokens} * product.stride;
  void* const copy = driver.allocate(count * size_of(product.dtype));
  driver.synchronize();
  for (int64_t i = 0; i < count; ++i)
    store_float(copy, product.dtype, i, change(load_float(product.x, product.dtype, i)));
  return copy;
}

}  // namespace

bool has_fault(const std::string& name) { return setting("FAULT") == name; }

void abort_or_hang(const std::string& place) {
  if (has_fault("abort-" + place)) std::abort();
  if (has_fault("exit-" + place)) _exit(3);
  if (!has_fault("hang-" + place)) return;
  note(anywarp::format("hanging {}", getpid()));
  sleep(600);
}

std::string miscompiled(std::string source, const std::string& compiler) {
  if (setting("FAULTY_COMPILER", compiler) != compiler) return source;
  const auto [right, wrong] = faulty_readings()[setting("FAULT")];
  if (const size_t at = source.find(right); at != std::string::npos) source.replace(at, right.size(), wrong);
  return faulty_preambles()[setting("FAULT")] + source;
}

void multiply_with_faults(anywarp::sim::SimulatedDriver& driver, anywarp::BlasProduct product) {
  abort_or_hang("blas");
  if (has_fault("wrong-blas") || (has_fault("wrong-large-blas") && product.stride >= 1024)) {  // transposed
    std::swap(product.x, product.weight);
    std::swap(product.tokens, product.rows);
  }
  void* x = nullptr;
  if (has_fault("tf32-blas"))
    x = changed_x(driver, product,
                  [](float value) { return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1fffU); });
  if (has_fault("flushing-blas") && product.dtype == anywarp::DType::kFloat16)
    x = changed_x(driver, product, [](float value) { return std::abs(value) < 0x1p-14F ? 0 : value; });
  if (x != nullptr) product.x = x;
  driver.multiply(product);
  if (x != nullptr) driver.release(x);
  if (!has_fault("coarse-blas") || product.dtype != anywarp::DType::kFloat16) return;
  driver.synchronize();
  for (int64_t i = 0; i < int64_t{product.tokens} * product.rows; ++i) {
    const float sum = load_float(product.out, product.out_dtype, i);
    store_float(product.out, product.out_dtype, i, anywarp::float16_to_float(anywarp::float_to_float16(sum)));
  }
}

}  // namespace stand_in
