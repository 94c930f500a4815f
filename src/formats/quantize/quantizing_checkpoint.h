#pragma once

#include <map>

#include "device/cpu/isa.h"
#include "formats/forwarding_checkpoint.h"
#include "formats/quantize/mix.h"

namespace anywarp {

// Another checkpoint, whose matrices are quantised as they are read.
class QuantizingCheckpoint final : public ForwardingCheckpoint {
 public:
  struct Integers {
    std::vector<int64_t> shape;
    std::vector<int64_t> values;
  };

  // `tied`: one matrix is both the embedding and the output.
  QuantizingCheckpoint(std::unique_ptr<Checkpoint> source, const Mix& mix, int layers, bool tied)
      : ForwardingCheckpoint(std::move(source)), mix_(mix), layers_(layers), tied_(tied) {}

  // Throws if the source has it quantised already, except in the two forms that models are trained in: FP8 counts as
  // a float, and experts in MXFP4 are kept.
  StoredTensor expect(const std::string& name, const std::vector<int64_t>& shape) override;
  std::vector<int64_t> integers(const std::string& name, const std::vector<int64_t>& shape, int64_t limit) override;

  static bool is_kept(const StoredTensor& tensor) { return tensor.quant == quant::kMxfp4; }

  // These throw for a weight that is not finite, or too large to quantise.
  void read(const StoredTensor& tensor, int64_t first, int64_t count, void* out, DType dtype) const override;
  void read_quantized(const StoredTensor& tensor, int64_t first, int64_t count, QuantRows& out) const override;
  int64_t read_quantized_columns(const StoredTensor& tensor, int64_t first, int64_t count, int64_t first_column,
                                 int64_t columns, QuantRows& out) const override;

  // Rows [first, first + count) as the source has them, with the same checks.
  void read_original(const StoredTensor& tensor, int64_t first, int64_t count, float* out) const;

  Isa isa() const { return isa_; }
  const Mix& mix() const { return mix_; }
  const std::vector<StoredTensor>& expected() const { return expected_; }
  const std::map<std::string, Integers>& expected_integers() const { return integers_; }
  bool tied() const { return tied_; }

 private:
  Mix mix_;
  int layers_;
  bool tied_;
  Isa isa_ = chosen_isa();
  std::vector<StoredTensor> expected_;
  std::map<std::string, StoredTensor> originals_;  // as the source has them
  std::map<std::string, Integers> integers_;
};

}  // namespace anywarp
