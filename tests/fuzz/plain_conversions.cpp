// The readers' only use of the CPU's kernels, in plain code: the real ones take longer to compile than CI fuzzes for.
#include "kernels/cpu/kernels.h"

namespace anywarp::cpu {

void widen(Isa /*isa*/, float* out, const void* in, DType dtype, int64_t count) {
  for (int64_t i = count - 1; i >= 0; --i) out[i] = load_float(in, dtype, i);  // backwards, since `out` may be `in`
}

void narrow(Isa /*isa*/, void* out, DType dtype, const float* in, int64_t count) {
  convert(out, dtype, in, DType::kFloat32, count);
}

}  // namespace anywarp::cpu
