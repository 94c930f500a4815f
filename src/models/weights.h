#pragma once

#include <functional>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "ops/moe/experts.h"
#include "ops/transfer/collectives.h"

namespace anywarp {

// What of a model stays on the host when it runs on a card.
struct Placement {
  Device* host = nullptr;                                           // null: nothing
  int card_layers = std::numeric_limits<int>::max();                // the leading ones
  int64_t card_expert_bytes = std::numeric_limits<int64_t>::max();  // layers take their experts from this in turn
  bool streams = false;                     // long prompts may bring the other experts to the card
  std::vector<MemoryNode> nodes;            // if several, each expert on the CPU is divided among them
  ops::Collectives* collectives = nullptr;  // if the model is one rank's share
};

// A model's weights. Declaring one checks it against the checkpoint and gives it a place; nothing is allocated or
// read until load().
class Weights {
 public:
  struct Part {
    std::string name;
    int64_t rows;
  };

  struct LayerExperts {
    ops::Experts here;     // on the layer's own device
    ops::Experts on_host;  // the others
  };

  struct ExpertTotals {
    int64_t count = 0;
    int64_t bytes = 0;
    int64_t host_count = 0;  // of those, the ones that the placement left on the host
    int64_t host_bytes = 0;
    ops::Experts last_on_host;  // of one layer
  };

  // Hears about how many bytes are done, and how many there are. It may throw, to give up.
  using Progress = std::function<void(int64_t, int64_t)>;

  Weights(Checkpoint& checkpoint, Device& device, DType dtype, Placement placement = {});

  bool has(const std::string& name) const { return checkpoint_.has(name); }
  std::optional<ColumnShare> column_share(const std::string& name) const { return checkpoint_.column_share(name); }

  // What is declared next lies where that layer does, or on the model's own device if there is none.
  void begin_layer(std::optional<int> layer);
  Device& device() const { return storage_->device(); }
  const Placement& placement() const { return placement_; }

  // The parts, one below the other. Neighbours that are stored alike become one matrix.
  ops::Stack stack(const std::vector<Part>& parts, int64_t cols, bool gated = false);
  ops::Matrix table(const Part& part, int64_t cols);         // for look-ups, and for products too
  ops::Matrix exact_matrix(const Part& part, int64_t cols);  // float32, whatever the model's type
  Tensor vector(const std::vector<Part>& parts);             // float32
  Tensor taps(const Part& part, int64_t count);              // float32 [count, rows], of a depthwise convolution
  Tensor constants(std::vector<float> values);
  Tensor indices(std::span<const int32_t> values);

  // Those called `name`.N.gate_proj, .up_proj and .down_proj.
  LayerExperts experts(const std::string& name, int64_t count, int64_t width, int64_t hidden);

  // A matrix that has, for each head, `key_rows` and then `value_rows` of `cols`, as a set of its key matrices
  // transposed and a set of its value matrices.
  std::pair<ops::Matrix, ops::Matrix> split_heads(const std::string& name, int64_t heads, int64_t key_rows,
                                                  int64_t value_rows, int64_t cols);

  void load(const Progress& progress);

  DType dtype() const { return dtype_; }
  std::string quantization() const;  // the type that holds the most quantised weights; empty if there are none
  int64_t bytes() const { return own_->bytes() + (on_host_ ? on_host_->bytes() : 0) + node_bytes(); }
  int64_t host_bytes() const { return on_host_ ? on_host_->bytes() + node_bytes() : 0; }
  std::vector<int64_t> bytes_by_node() const;  // of experts; empty unless they are divided
  int64_t parameters() const { return parameters_; }
  const ExpertTotals& expert_totals() const { return experts_; }

  // Empty unless some layer's experts had to be unpacked, because this one is quantised unlike its neighbours.
  const std::string& first_unlike_expert() const { return first_unlike_expert_; }

 private:
  using Load = std::function<void(ops::MatrixWriter&)>;
  struct StoredExperts;

  ops::Matrix matrix(std::span<const StoredTensor> parts, bool gated, DType dtype);
  // With `rows`, only that run of each part.
  void fill(const ops::Matrix& matrix, std::span<const StoredTensor> parts, int64_t first_row = 0, int64_t rows = 0);
  ops::Experts hold_experts(const std::shared_ptr<Storage>& storage, const StoredExperts& stored, int64_t first,
                            int64_t end);
  int64_t node_bytes() const;
  void add_load(const Tensor& place, Load load) { loads_.emplace_back(&place.device(), std::move(load)); }

  Checkpoint& checkpoint_;
  DType dtype_;
  Placement placement_;
  std::shared_ptr<Storage> own_;
  std::shared_ptr<Storage> on_host_;
  std::shared_ptr<Storage> storage_;  // one of those two
  std::vector<std::shared_ptr<Storage>> on_nodes_;
  std::vector<std::pair<Device*, Load>> loads_;
  int64_t parameters_ = 0;
  int64_t matrix_weights_ = 0;
  ExpertTotals experts_;
  std::map<std::string, int64_t> weights_by_type_;
  std::string first_unlike_expert_;
};

}  // namespace anywarp
