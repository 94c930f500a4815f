#pragma once

#include "device/cpu/isa.h"
#include "formats/checkpoint.h"
#include "formats/quantize/mix.h"

namespace anywarp {

// Another checkpoint, whose matrices are quantised as they are read.
class QuantizingCheckpoint final : public Checkpoint {
 public:
  QuantizingCheckpoint(std::unique_ptr<Checkpoint> source, const Mix& mix) : source_(std::move(source)), mix_(mix) {}

  const ModelConfig& config() const override { return source_->config(); }
  const fs::path& folder() const override { return source_->folder(); }
  fs::path file() const override { return source_->file(); }
  std::string metadata_json() const override { return source_->metadata_json(); }
  DType dtype() const override { return source_->dtype(); }
  bool has(const std::string& name) const override { return source_->has(name); }
  void check_all_used() const override { source_->check_all_used(); }

  // Throws if the source has it quantised already.
  StoredTensor expect(const std::string& name, const std::vector<int64_t>& shape) override;

  // Both throw for a weight that is not finite, or too large to quantise.
  void read(const StoredTensor& tensor, int64_t first, int64_t count, void* out, DType dtype) const override;
  void read_quantized(const StoredTensor& tensor, int64_t first, int64_t count, QuantRows& out) const override;

  const Mix& mix() const { return mix_; }
  const std::vector<StoredTensor>& expected() const { return expected_; }

  // Whether one matrix is both the embedding and the output.
  bool tied() const;

 private:
  std::unique_ptr<Checkpoint> source_;
  Mix mix_;
  Isa isa_ = chosen_isa();
  std::vector<StoredTensor> expected_;
};

}  // namespace anywarp
