// A product of a problem's shape with made-up numbers, on which plans are checked and timed.
#pragma once

#include "ops/gemm/plan_book.h"

namespace anywarp {

class MockProduct {
 public:
  // It takes no memory yet. It will keep copies of the weight, up to `weight_bytes` in all, and time them in turn: a
  // model's weights are never in the card's cache.
  MockProduct(GpuDevice& gpu, const ops::Problem& problem, int64_t weight_bytes);

  ops::Product product(size_t copy = 0) const { return {gpu_, out_, copies_[copy], fusion_, false, grouping_}; }

  // Notes the kernels that the plan needs on the card, and returns its bytes of scratch.
  int64_t dry_run(const ops::Plan& plan);

  // Takes the memory, with scratch for any of `plans`, and fills it.
  void allocate(const std::vector<ops::Plan>& plans);

  // Whether the result agrees with the plain reference on the host.
  bool computes_right(const ops::Plan& plan);

  double seconds(const ops::Plan& plan);

 private:
  void run(Workspace& workspace, const ops::Plan& plan, size_t copy);
  reference::Floats fill_weights();
  reference::Floats fill_x();
  reference::Floats expected_row(int64_t row) const;

  GpuDevice& gpu_;
  ops::Problem problem_;
  std::shared_ptr<Storage> storage_;
  ops::Matrix all_weights_;
  std::vector<ops::Matrix> copies_;
  Tensor x_;
  Tensor out_;
  ops::Fusion fusion_;
  ops::Grouping grouping_;
  Workspace workspace_;
  std::map<int64_t, reference::Floats> expected_rows_;
  reference::Floats sums_;  // of each distinct row of x with each distinct row of the weight
};

}  // namespace anywarp
