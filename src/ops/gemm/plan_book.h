// The products that a model needs on one card, and the plans that tuning has chosen for them.
#pragma once

#include <map>

#include "ops/gemm/plan.h"

namespace anywarp::ops {

// All that decides which plan is best for a product. Products with about as many tokens are one problem.
struct Problem {
  Problem(const Product& product, const Tensor& x);

  std::string text() const;  // for people; it also tells problems apart

  std::optional<QuantType> quant;
  DType dtype;
  DType in_dtype;
  DType out_dtype;
  int64_t rows;
  int64_t cols;
  bool gated;
  bool norm;
  bool bias;
  bool accumulate;
  Activation activation;
  int grouping;
  int64_t tokens;  // of the whole product, or of a segment: the most that this problem stands for, but for long prompts
  int64_t matrices;  // that one launch reads, in the first such product
};

class PlanBook {
 public:
  enum class Search { kNotStarted, kStopped, kFinished };

  struct Entry {
    Problem problem;
    std::optional<Plan> plan;  // nothing: the default
    Search search = Search::kNotStarted;
    int64_t uses = 0;  // by dry runs, which is in proportion to those of a step
  };

  explicit PlanBook(const GpuDevice& gpu);

  // A dry run adds the product's problem, with what the cache says of it.
  std::optional<Plan> find(const Product& product, const Tensor& x);

  const std::map<std::string, Entry>& entries() const { return entries_; }

  // Also in the cache, if `lasting`.
  void keep(const Entry& entry, bool lasting);

  // The card, its compiler and the kernels' sources: with another of any, the best plans differ.
  const std::string& subject() const { return subject_; }

 private:
  Entry recalled(const Product& product, const Problem& problem) const;

  std::string subject_;
  KernelCache cache_;
  std::map<std::string, Entry> entries_;  // by their problems' text
  bool has_plans_ = false;
};

}  // namespace anywarp::ops
