#pragma once

#include <functional>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "models/builder.h"
#include "ops/moe/experts.h"

namespace anywarp {

// What is left in the model's files for lack of memory, and read as steps need it.
struct LeftInFiles {
  double expert_share = 0;  // of the experts that the CPU computes. Each layer keeps room for one at least
  bool tables = false;      // the large ones, of which a token needs a row
};

// What of a model stays on the host when it runs on a card.
struct Placement {
  Device* host = nullptr;                             // null: nothing
  int card_layers = std::numeric_limits<int>::max();  // the leading ones
  std::vector<int64_t> card_experts;  // with a host: of each layer that has experts, in turn. None after the last
  bool streams = false;               // long prompts may bring the other experts to the card
  std::vector<MemoryNode> nodes;      // if several, each expert on the CPU is divided among them
  LeftInFiles left_in_files;
};

// The memory of a model's weights. Declaring one checks it against the checkpoint and gives it a place; nothing is
// allocated or read until load().
class Weights {
 public:
  // Hears of each tensor of the whole model that is declared, with its rows and its columns.
  using Observer = std::function<void(const StoredTensor&, const Extent& rows, const Extent& cols)>;

  struct LayerExperts {
    ops::Experts here;     // on the layer's own device
    ops::Experts on_host;  // the others
    std::string name;
  };

  struct ExpertTotals {
    struct Layer {
      int64_t count;
      int64_t bytes_of_one;  // on the layer's own device
    };

    int64_t reads() const;  // of experts from the files, since the load. Safe from any thread

    int64_t count = 0;  // in memory
    int64_t bytes = 0;
    int64_t host_count = 0;  // of those, the ones that the placement left on the host
    int64_t host_bytes = 0;
    int64_t file_count = 0;  // the others, and the memory that they would take
    int64_t file_bytes = 0;
    ops::Experts last_on_host;  // of one layer
    std::vector<Layer> layers;
    std::vector<std::shared_ptr<const ops::ExpertCache>> caches;
  };

  // Hears about how many bytes are done, and how many there are. It may throw, to give up.
  using Progress = std::function<void(int64_t, int64_t)>;

  Weights(Checkpoint& checkpoint, Device& device, DType dtype, Placement placement = {}, Observer observer = {});

  // What is declared next lies where that layer does, or on the model's own device if there is none.
  void begin_layer(std::optional<int> layer);
  Device& device() const { return storage_->device(); }
  const Placement& placement() const { return placement_; }
  const Checkpoint& checkpoint() const { return checkpoint_; }

  // This rank's part of a stored matrix.
  Slice matrix_slice(const Part& part, const Extent& cols);

  // The slices, one below the other. Neighbours that are stored alike become one matrix.
  ops::Stack stack(std::span<const Slice> slices, bool gated = false);
  ops::Matrix table(const Slice& slice);          // for look-ups, and for products too
  ops::Matrix exact_matrix(const Slice& slice);   // float32, whatever the model's type
  ops::Matrix rough_copy(const Slice& slice);     // in Q8_0, of a matrix that is counted elsewhere
  Tensor vector(const std::vector<Part>& parts);  // float32
  Tensor constants(std::vector<float> values);
  Tensor indices(std::span<const int32_t> values);

  // Checks and counts a tensor that will be read from the checkpoint as it is needed.
  StoredTensor leave_in_files(const std::string& name, const std::vector<int64_t>& shape);

  // These are as in Builder.
  Tensor array(const std::string& name, const std::vector<int64_t>& shape);
  std::vector<int64_t> integers(const std::string& name, int64_t count);
  Tensor index_table(const std::string& name, int64_t rows, int64_t cols, int32_t limit);
  ops::Matrix matrix_set(const std::string& name, const Split& groups, int64_t rows, int64_t cols);
  Tensor taps(const Part& part, int64_t count);
  LayerExperts experts(const std::string& name, const Split& split, int64_t hidden, const MlpSpec& each);
  std::pair<ops::Matrix, ops::Matrix> head_matrices(const std::string& name, const Split& split, int64_t key_rows,
                                                    int64_t value_rows, int64_t cols);

  void load(const Progress& progress);

  DType dtype() const { return dtype_; }
  std::string quantization() const;  // the type that holds the most quantised weights; empty if there are none
  int64_t bytes() const { return own_->bytes() + (on_host_ ? on_host_->bytes() : 0) + node_bytes(); }
  int64_t host_bytes() const { return on_host_ ? on_host_->bytes() + node_bytes() : 0; }
  std::vector<int64_t> bytes_by_node() const;  // of experts; empty unless they are divided
  int64_t parameters() const { return parameters_; }
  int64_t file_table_bytes() const { return file_table_bytes_; }  // of leave_in_files(), without their scales
  const ExpertTotals& expert_totals() const { return experts_; }

  // Empty unless some layer's experts had to be unpacked, because this one is quantised unlike its neighbours.
  const std::string& first_unlike_expert() const { return first_unlike_expert_; }

 private:
  using Load = std::function<void(ops::MatrixWriter&)>;
  struct StoredExperts;

  Slice slice(const Part& part, const Extent& cols, const std::vector<int64_t>& whole_shape);
  ops::Matrix matrix(std::span<const Slice> parts, bool gated);
  // With `rows`, only that run of each part.
  void fill(const ops::Matrix& matrix, std::span<const Slice> parts, int64_t first_row = 0, int64_t rows = 0);
  void count_weights(const ops::Matrix& matrix, int64_t copies = 1);
  int64_t slots_for(int64_t experts);
  ops::Experts hold_experts(const std::shared_ptr<Storage>& storage, const StoredExperts& stored, int64_t first,
                            int64_t end);
  ops::Experts::Biases expert_biases(const std::string& name, const Split& split, const StoredExperts& stored);
  int64_t node_bytes() const;
  void add_load(const Tensor& place, Load load) { loads_.emplace_back(&place.device(), std::move(load)); }

  Checkpoint& checkpoint_;
  DType dtype_;
  Placement placement_;
  Observer observer_;
  std::shared_ptr<Storage> own_;
  std::shared_ptr<Storage> on_host_;
  std::shared_ptr<Storage> storage_;  // one of those two
  std::vector<std::shared_ptr<Storage>> on_nodes_;
  std::vector<std::pair<Device*, Load>> loads_;
  int64_t parameters_ = 0;
  int64_t matrix_weights_ = 0;  // that load() reads
  int64_t file_table_bytes_ = 0;
  double owed_slots_ = 0;  // what rounding left over in earlier layers
  ExpertTotals experts_;
  std::map<std::string, int64_t> weights_by_type_;
  std::string first_unlike_expert_;
};

}  // namespace anywarp
