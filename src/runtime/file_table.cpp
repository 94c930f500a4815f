#include "runtime/file_table.h"

#include "ops/dispatch.h"

namespace anywarp {
namespace {

class FileTable final : public Operation {
 public:
  FileTable(Weights& weights, FileTableSpec spec, float scale)
      : checkpoint_(weights.checkpoint()), spec_(std::move(spec)), scale_(scale) {
    for (const auto& [name, rows] : spec_.shards)
      shards_.push_back(weights.leave_in_files(name, {rows.whole(), spec_.cols}));
  }

  int64_t outputs() const override { return spec_.lookups * spec_.cols; }

  // On a card this cuts a replayed step in two: the keys come to the host, and the rows go back.
  void run(const Step& /*step*/, const Tensor& out, const Input& input, bool accumulate) const override {
    require(!accumulate && out.dtype() == DType::kFloat32, "A table's rows can only be read into float32.");
    Device& device = out.device();
    // The dry runs make these as large as they get.
    keys_.resize(std::max<size_t>(keys_.size(), input.x.count()));
    rows_.resize(std::max<size_t>(rows_.size(), out.size(0) * spec_.lookups));
    device.host_callback([this, &device, out, keys = input.x] {
      device.execute([&] {
        keys.download(keys_.data());
        if (!device.is_gpu()) return read(ops::cpu_of(device).pool(), out.data<float>(), keys.shape());
        if (!readers_) readers_ = std::make_unique<ThreadPool>(std::min(default_threads().threads, kMostReaders));
        values_.resize(rows_.size() * spec_.cols);
        read(*readers_, values_.data(), keys.shape());
        out.upload(values_.data());
      });
    });
  }

 private:
  static constexpr int kMostReaders = 16;  // a row that is not in the file cache waits for the disk

  void read(ThreadPool& pool, float* out, const Shape& keys) const {
    for (int64_t token = 0; token < keys[0]; ++token)
      spec_.choose_rows(std::span(keys_).subspan(token * keys[1], keys[1]),
                        std::span(rows_).subspan(token * spec_.lookups, spec_.lookups));
    const int64_t shard_rows = shards_[0].shape[0];
    pool.run(keys[0] * spec_.lookups, [&](int64_t lookup, int /*thread*/) {
      checkpoint_.read(shards_.at(rows_[lookup] / shard_rows), rows_[lookup] % shard_rows * spec_.cols, spec_.cols,
                       out + lookup * spec_.cols, DType::kFloat32);
      for (float& value : std::span(out + lookup * spec_.cols, spec_.cols)) value *= scale_;
    });
  }

  const Checkpoint& checkpoint_;
  FileTableSpec spec_;
  float scale_;
  std::vector<StoredTensor> shards_;

  // Scratch on the host. The last two are made at the first step on a card, so that a plan takes neither.
  mutable std::vector<float> keys_;
  mutable std::vector<int64_t> rows_;
  mutable std::vector<float> values_;
  mutable std::unique_ptr<ThreadPool> readers_;
};

}  // namespace

std::unique_ptr<Operation> make_file_table(Weights& weights, FileTableSpec spec, float scale) {
  return std::make_unique<FileTable>(weights, std::move(spec), scale);
}

}  // namespace anywarp
