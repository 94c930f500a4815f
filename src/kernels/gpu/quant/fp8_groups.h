// FP8 weights times FP8 tokens, by groups of warps. Constants: those of group_loop.h but for Element, and kSpan and
// kScalesAt of packed.h. A step has 128 columns, which share a float32 scale.

namespace anywarp {
using Element = f8x2;  // so a product's columns are pairs
}

#include "kernels/gpu/gemm/group_loop.h"

namespace anywarp {

struct Fp8Reader : PlainReader {
  static AW_DEVICE int side_start(int, int step) { return kScalesAt + step * (2 * kDepth) / kSpan * 4; }

  static AW_DEVICE float step_scale(WeightStage& stage, int step, int row) {
    return *reinterpret_cast<const float*>(stage.side(kScalesPlane) + row * kScalesBytes +
                                           (side_start(kScalesPlane, step) & 15));
  }
};

AW_KERNEL fp8_groups(const AW_IN_PLACE GroupArguments args) { GroupLoop<Fp8Reader>::run(args); }

}  // namespace anywarp
