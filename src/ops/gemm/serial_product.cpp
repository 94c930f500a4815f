#include "ops/gemm/serial_product.h"

#include <algorithm>

#include "kernels/cpu/gemm/strips.h"

namespace anywarp::ops {

SerialProducts::SerialProducts(Workspace& workspace, const std::vector<const Matrix*>& weights, int64_t most_tokens)
    : device_(cpu_of(workspace.device())) {
  for (const Matrix* set : weights) {
    const int64_t bytes =
        set->quantized() ? cpu::scratch_bytes(cpu::QuantLinear{.tokens = most_tokens, .weight = set->quant_panels()}, 1)
                         : cpu::scratch_bytes(cpu::Linear{.tokens = most_tokens, .weight = set->panels()}, 1);
    thread_bytes_ = std::max(thread_bytes_, round_up(bytes, Storage::kAlignment));
  }
  scratch_ = workspace.take_bytes(thread_bytes_ * device_.pool().size());
}

int64_t SerialProducts::parts_for(int64_t products, const Matrix& set, int64_t tasks_per_thread) const {
  const int threads = device_.pool().size();
  if (threads == 1) return 1;
  return std::min(ceil_div(threads * tasks_per_thread, std::max<int64_t>(products, 1)),
                  cpu::StripLayout(set.rows(), set.gated(), 0).strips);
}

void SerialProducts::multiply(float* out, int64_t out_stride, const float* x, int64_t tokens, const Matrix& set,
                              int64_t member, Share share, const float* bias, Activation activation) const {
  static ThreadPool no_workers(1);  // it has no state to share
  const cpu::Runner runner{device_.isa(), no_workers,     scratch_ + share.thread * thread_bytes_,
                           share.part,    share.parts,    share.holds_x,
                           share.run,     share.lookahead};
  const auto run = [&]<class Weight>(const Weight& weight) {
    cpu::run(runner, cpu::LinearWith<Weight>{.out = out,
                                             .x = x,
                                             .tokens = tokens,
                                             .weight = weight,
                                             .bias = bias,
                                             .out_stride = out_stride,
                                             .activation = activation});
  };
  set.quantized() ? run(set.quant_panels(member)) : run(set.panels(member));
}

}  // namespace anywarp::ops
