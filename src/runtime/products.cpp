#include "runtime/products.h"

#include "ops/gemm/linear.h"
#include "ops/rows/copy.h"
#include "ops/transfer/collectives.h"

namespace anywarp {
namespace {

class LocalProduct : public Operation {
 public:
  LocalProduct(ops::Stack weight, Tensor bias, Activation activation)
      : weight_(std::move(weight)), bias_(std::move(bias)), activation_(activation) {}

  int64_t outputs() const override { return weight_.outputs(); }

  void run(const Step& step, const Tensor& out, const Input& input, bool accumulate) const override {
    const Workspace::Scope scope(step.workspace);
    ops::linear(step.workspace, out, input.x, weight_, {input.norm, bias_, accumulate, activation_});
  }

 private:
  ops::Stack weight_;
  Tensor bias_;
  Activation activation_;
};

// Each rank has some of the columns ("row parallel", in Megatron's words), so the result is the sum of the ranks'
// terms.
class SummedProduct final : public Operation {
 public:
  // With act-order, `order` is the whole matrix's column_order, and `first` this rank's first column.
  SummedProduct(std::unique_ptr<Operation> term, ops::Collectives& ranks, bool sums, Tensor order, int64_t first)
      : term_(std::move(term)), ranks_(ranks), sums_(sums), order_(std::move(order)), first_(first) {}

  int64_t outputs() const override { return term_->outputs(); }

  // In the sum, only the first rank brings the residual.
  void run(const Step& step, const Tensor& out, const Input& input, bool accumulate) const override {
    const Workspace::Scope scope(step.workspace);
    term_->run(step, out, {order_ ? gather_inputs(step.workspace, input.x) : input.x, input.norm},
               accumulate && (!sums_ || ranks_.leads()));
    if (sums_) ranks_.sum(out);
  }

 private:
  // The stored columns that a rank holds multiply inputs that are spread over all ranks.
  Tensor gather_inputs(Workspace& workspace, const Tensor& x) const {
    Tensor own = workspace.take(x.dtype(), x.shape());
    const Workspace::Scope scope(workspace);
    const Tensor all = workspace.take(DType::kFloat32, {x.size(0), order_.count()});
    const Tensor ordered = workspace.take(DType::kFloat32, all.shape());
    ops::clear(all);
    ops::copy(all.slice(1, first_, x.size(1)), x);
    ranks_.sum(all);
    ops::take_columns(ordered, all, order_);
    ops::copy(own, ordered.slice(1, first_, x.size(1)));
    return own;
  }

  std::unique_ptr<Operation> term_;
  ops::Collectives& ranks_;
  bool sums_;
  Tensor order_;
  int64_t first_;
};

}  // namespace

std::unique_ptr<Operation> make_product(ops::Stack weight) {
  return std::make_unique<LocalProduct>(std::move(weight), Tensor(), Activation::kSilu);
}

std::unique_ptr<Operation> make_product(Weights& weights, const Sharding& sharding, const std::vector<Part>& modules,
                                        const Extent& cols, const LinearSpec& spec) {
  std::vector<Slice> slices;
  std::vector<Part> biases;
  for (const auto& [name, rows] : modules) {
    slices.push_back(weights.matrix_slice({name + ".weight", rows}, cols));
    biases.push_back({name + ".bias", rows});
  }
  ops::Stack weight =
      spec.exact ? ops::Stack{{weights.exact_matrix(slices[0])}} : weights.stack(slices, spec.gate.has_value());
  const bool is_a_term = cols.split() && sharding.ranks > 1;
  const bool has_bias = spec.bias && (!is_a_term || sharding.rank == 0);  // the sum must have it once
  auto product = std::make_unique<LocalProduct>(std::move(weight), has_bias ? weights.vector(biases) : Tensor(),
                                                spec.gate.value_or(Activation::kSilu));
  if (!is_a_term) return product;

  const std::vector<Run>& columns = slices[0].cut().columns;
  const std::vector<int32_t>& order = slices[0].whole().column_order;
  const bool gathers = !columns.empty() && !order.empty();
  return std::make_unique<SummedProduct>(std::move(product), *sharding.collectives, !spec.inside_experts,
                                         gathers ? weights.indices(order) : Tensor(), gathers ? columns[0].first : 0);
}

}  // namespace anywarp
