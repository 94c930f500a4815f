// The runtime's side of Builder: it gives each thing that a layer declares its device, its rank and its memory.
#pragma once

#include <utility>

#include "runtime/cache_store.h"
#include "runtime/file_table.h"
#include "runtime/placed_experts.h"

namespace anywarp {

// The rotary tables of some layers on one device. Layers with equal tables share one, and its angles.
class RotaryTables {
 public:
  RotaryHandle add(const RotarySpec& spec, Weights& weights);

  // The angles of the batch's positions, for each table. They lie in the workspace.
  std::vector<Tensor> angles(Workspace& workspace, const ops::Batch& batch) const;

 private:
  struct Table {
    RotarySpec spec;
    Tensor inverse_frequencies;
    Tensor axes;  // absent if the spec has none
  };

  std::vector<Table> tables_;
};

class ModelBuilder final : public Builder {
 public:
  // `offload` is null if all of the model is on one device.
  ModelBuilder(Weights& weights, CacheStore& caches, CacheFormat format, const Sharding& sharding, Offload* offload)
      : weights_(weights), caches_(caches), format_(format), sharding_(sharding), offload_(offload) {}

  // A builder for another network, whose caches lie beside this one's.
  ModelBuilder with(Weights& weights, const Sharding& sharding, Offload* offload) const {
    return {weights, caches_, format_, sharding, offload};
  }

  // One for a network whose layers read the caches that this one has declared.
  ModelBuilder sharing_caches_with(Weights& weights, const Sharding& sharding) const {
    ModelBuilder builder = with(weights, sharding, nullptr);
    builder.layer_caches_ = layer_caches_;
    builder.cache_owner_ = cache_owner_;
    return builder;
  }

  Weights& weights() const { return weights_; }
  const Sharding& sharding() const { return sharding_; }
  Offload* offload() const { return offload_; }

  // What is declared next belongs to that layer, or to the model itself if there is none.
  void begin_layer(std::optional<int> layer);

  // The rotary tables that were declared since the last call.
  RotaryTables take_rotary_tables() { return std::exchange(rotary_tables_, {}); }

  Device& device() const override { return weights_.device(); }
  DType dtype() const override { return weights_.dtype(); }
  CacheFormat cache_format() const override { return format_; }
  Split split(const Axis& axis) override { return sharding_.split(axis); }
  Tensor vector(const Part& part) override { return weights_.vector({part}); }
  Tensor joined_vector(const std::vector<Part>& parts) override { return weights_.vector(parts); }
  Tensor taps(const Part& part, int64_t count) override { return weights_.taps(part, count); }
  Tensor constants(std::vector<float> values) override { return weights_.constants(std::move(values)); }
  bool has(const std::string& name) const override { return weights_.checkpoint().has(name); }
  RotaryHandle rotary(const RotarySpec& spec) override { return rotary_tables_.add(spec, weights_); }
  CacheHandle cache(const CacheSpec& spec) override;
  CacheHandle cache_of_layer(int layer) const override { return layer_caches_.at(layer); }
  std::function<void(const Tensor&)> sum_over_ranks() const override;

  Tensor array(const std::string& name, const std::vector<int64_t>& shape) override {
    return weights_.array(name, shape);
  }
  std::vector<int64_t> integers(const std::string& name, int64_t count) override {
    return weights_.integers(name, count);
  }
  Tensor index_table(const std::string& name, int64_t rows, int64_t cols, int32_t limit) override {
    return weights_.index_table(name, rows, cols, limit);
  }
  std::unique_ptr<Operation> file_table(FileTableSpec spec) override {
    return make_file_table(weights_, std::move(spec));
  }
  ops::Matrix matrix_set(const std::string& name, const Split& groups, int64_t rows, int64_t cols) override {
    return weights_.matrix_set(name, groups, rows, cols);
  }
  CacheScales cache_scales(const std::string& module) const override {
    return cache_owner_->cache_scales(module, format_);
  }
  std::pair<ops::Matrix, ops::Matrix> head_matrices(const std::string& name, const Split& heads, int64_t key_rows,
                                                    int64_t value_rows, int64_t cols) override {
    return weights_.head_matrices(name, heads, key_rows, value_rows, cols);
  }

  std::unique_ptr<Operation> linear(const std::vector<Part>& modules, const Extent& cols,
                                    const LinearSpec& spec) override;
  std::unique_ptr<RoutedExperts> experts(const std::string& name, const Split& experts, int64_t hidden,
                                         const MlpSpec& each, RoutedExperts::Router router) override;

 private:
  Weights& weights_;
  CacheStore& caches_;
  CacheFormat format_;
  const Sharding& sharding_;
  Offload* offload_;
  const Checkpoint* cache_owner_ = &weights_.checkpoint();
  RotaryTables rotary_tables_;
  std::optional<int> layer_;
  std::map<int, CacheHandle> layer_caches_;  // the first of each layer
  PlacedExperts* layer_experts_ = nullptr;   // of this layer, and of the one before it
  PlacedExperts* previous_experts_ = nullptr;
};

}  // namespace anywarp
