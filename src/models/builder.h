// Layers declare what they need: weights, a rotary table, a cache, and how they may be split. The runtime implements
// this interface, and decides on which device and rank each thing lies. Declaring checks a tensor against the files,
// but allocates nothing, and reads only integers.
#pragma once

#include <memory>

#include "models/shard.h"
#include "models/specs.h"
#include "models/step.h"
#include "ops/gemm/matrix.h"

namespace anywarp {

// A stored tensor or module, by the checkpoint's name.
struct Part {
  std::string name;
  Extent rows;
};

struct LinearSpec {
  bool bias = false;
  std::optional<Activation> gate;  // the two parts are gate and up, and the result is gate(the first) * the second
  bool exact = false;              // the weight stays float32, whatever the model's type
  // Where ranks divide the columns, each computes a term of the result. They sum their terms at once, unless the
  // product runs inside RoutedExperts::add_to(), which does it.
  bool inside_experts = false;
};

// What a layer keeps of a sequence between steps.
struct CacheSpec {
  enum Kind { kPages, kState };  // a row for each kPageTokens positions, or one recurrent state

  Kind kind = kPages;
  DType dtype = DType::kUInt8;
  int64_t width = 0;  // elements of a row
  int window = 0;     // if set, the layer reads only so many of the latest positions
};

// A table of embeddings that is too large to load. Its rows are read from the model's files, as tokens need them.
struct FileTableSpec {
  std::vector<Part> shards;  // one below the other. All but the last are equally long
  int64_t cols = 0;
  int lookups = 0;                                                                       // for each token
  std::function<void(std::span<const float> key, std::span<int64_t> rows)> choose_rows;  // on the host
};

// The routed experts of one layer, wherever they lie.
class RoutedExperts {
 public:
  // Chooses the experts of each row.
  using Router = std::function<ops::Routes(const Step&, const Input& x)>;

  virtual ~RoutedExperts() = default;

  // Whether x may still need its norm in this step, and may then be the residual itself.
  virtual bool fuses_norm(const Step& step) const = 0;

  // residual += the weighted results for x. The router reads `routed_by`. All are float32 [tokens, hidden]. It calls
  // `add_shared` once, which may add more to the residual while the host computes its experts.
  virtual void add_to(const Step& step, const Tensor& residual, const Input& x, const Input& routed_by,
                      const std::function<void()>& add_shared) const = 0;
};

class Builder {
 public:
  virtual ~Builder() = default;

  // Of the layer that is being built.
  virtual Device& device() const = 0;
  virtual DType dtype() const = 0;
  virtual CacheFormat cache_format() const = 0;

  // The share of that axis that this rank holds.
  virtual Split split(const Axis& axis) = 0;

  // x [tokens, cols] times the modules' weights, one below the other. Modules that read one input become one product.
  virtual std::unique_ptr<Operation> linear(const std::vector<Part>& modules, const Extent& cols,
                                            const LinearSpec& spec) = 0;

  // float32: a vector, and the [count, rows] taps of a depthwise convolution.
  virtual Tensor vector(const Part& part) = 0;
  virtual Tensor joined_vector(const std::vector<Part>& parts) = 0;
  virtual Tensor taps(const Part& part, int64_t count) = 0;

  // float32 too, and whole on every rank: a small tensor of any shape, and values that no file holds.
  virtual Tensor array(const std::string& name, const std::vector<int64_t>& shape) = 0;
  virtual Tensor constants(std::vector<float> values) = 0;

  // Whether an optional tensor is stored.
  virtual bool has(const std::string& name) const = 0;

  // Stored integers, none negative: a vector for the host, and an int32 matrix whose values lie below `limit`.
  virtual std::vector<int64_t> integers(const std::string& name, int64_t count) = 0;
  virtual Tensor index_table(const std::string& name, int64_t rows, int64_t cols, int32_t limit) = 0;

  // From a token's key, a row of float32, to its rows of the table side by side.
  virtual std::unique_ptr<Operation> file_table(FileTableSpec spec) = 0;

  // A matrix that has `rows` of `cols` for each group, as a set of matrices in the model's float type.
  virtual ops::Matrix matrix_set(const std::string& name, const Split& groups, int64_t rows, int64_t cols) = 0;

  // A matrix that has, for each head, `key_rows` and then `value_rows` of `cols`: a set of its key matrices transposed,
  // and a set of its value matrices.
  virtual std::pair<ops::Matrix, ops::Matrix> head_matrices(const std::string& name, const Split& heads,
                                                            int64_t key_rows, int64_t value_rows, int64_t cols) = 0;

  // The modules `name`.N.gate_proj, .up_proj and .down_proj. Each expert has the bias and the activation of `each`.
  virtual std::unique_ptr<RoutedExperts> experts(const std::string& name, const Split& experts, int64_t hidden,
                                                 const MlpSpec& each, RoutedExperts::Router router) = 0;

  virtual RotaryHandle rotary(const RotarySpec& spec) = 0;
  virtual CacheHandle cache(const CacheSpec& spec) = 0;
  // The first cache that an earlier layer declared, for a layer that reads it too.
  virtual CacheHandle cache_of_layer(int layer) const = 0;

  // For a statistic over a split axis: replaces a float32 tensor with its sum over the ranks. Empty if there is one.
  virtual std::function<void(const Tensor&)> sum_over_ranks() const = 0;

  // The checkpoint's own, for an 8-bit cache of that attention module.
  virtual CacheScales cache_scales(const std::string& module) const = 0;
};

}  // namespace anywarp
