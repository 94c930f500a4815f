#include "models/vision/tower_checkpoint.h"

#include <algorithm>

#include "core/image.h"
#include "formats/elements.h"

namespace anywarp {
namespace {

class TowerCheckpoint final : public Checkpoint {
 public:
  TowerCheckpoint(Checkpoint& source, std::unique_ptr<Checkpoint> mmproj, VisionSpec spec,
                  std::function<void(Alias&)> rename)
      : source_(source), mmproj_(std::move(mmproj)), spec_(std::move(spec)), rename_(std::move(rename)) {}

  const fs::path& folder() const override { return source_.folder(); }
  DType dtype() const override { return source_.dtype(); }
  bool has(const std::string& name) const override { return source_.has(stored_name(name)); }

  void check_all_used() const override {
    if (mmproj_) mmproj_->check_all_used();
  }

  StoredTensor expect(const std::string& name, const std::vector<int64_t>& shape) override {
    if (name == kPatchMatrixName) {
      expect_convolution();
      return {name, DType::kFloat32, shape};
    }
    const bool is_table = name == kPositionTableName;
    const std::vector<int64_t> table_shape = {int64_t{spec_.table_side} * spec_.table_side, spec_.hidden_size};
    StoredTensor tensor = stored_[name] = source_.expect(stored_name(name), is_table ? table_shape : shape);
    if (is_table) return {name, DType::kFloat32, shape};
    tensor.name = name;
    return tensor;
  }

  void read(const StoredTensor& tensor, int64_t first, int64_t count, void* out, DType dtype) const override {
    if (tensor.name != kPatchMatrixName) return source_.read(stored_.at(tensor.name), first, count, out, dtype);
    read_unpacked(tensor, std::bind_front(&TowerCheckpoint::sum_frames, this), first, count, out, dtype);
  }

  void read_quantized(const StoredTensor& tensor, int64_t first, int64_t count, QuantRows& out) const override {
    source_.read_quantized(stored_.at(tensor.name), first, count, out);
  }

 private:
  std::string stored_name(const std::string& name) const {
    Alias alias{name};
    rename_(alias);
    return alias.name;
  }

  // A folder has the frames in one tensor, and an mmproj file has a tensor for each.
  void expect_convolution() {
    const std::string name = stored_name(kPatchMatrixName);
    std::vector<int64_t> shape = {spec_.hidden_size, Image::kChannels, spec_.patch, spec_.patch};
    if (!mmproj_ && spec_.frames > 0) shape.insert(shape.begin() + 2, spec_.frames);
    convolution_ = {source_.expect(name, shape)};
    for (int frame = 1; mmproj_ && frame < spec_.frames; ++frame)
      convolution_.push_back(source_.expect(format("{}.{}", name, frame), shape));
  }

  void sum_frames(int64_t first_row, int64_t rows, float* out) const {
    const int64_t area = int64_t{spec_.patch} * spec_.patch;
    const int64_t frames = mmproj_ ? 1 : std::max(spec_.frames, 1);  // in each tensor
    const int64_t stored_row = Image::kChannels * frames * area;
    std::fill_n(out, rows * Image::kChannels * area, 0.0F);
    std::vector<float> values(rows * stored_row);
    for (const StoredTensor& part : convolution_) {
      source_.read(part, first_row * stored_row, rows * stored_row, values.data(), DType::kFloat32);
      for (int64_t i = 0; i < rows * stored_row; ++i) out[i / (frames * area) * area + i % area] += values[i];
    }
  }

  Checkpoint& source_;
  std::unique_ptr<Checkpoint> mmproj_;  // the source, if it is such a file
  VisionSpec spec_;
  std::function<void(Alias&)> rename_;
  std::map<std::string, StoredTensor> stored_;  // by the tower's names
  std::vector<StoredTensor> convolution_;
};

}  // namespace

std::unique_ptr<Checkpoint> tower_checkpoint(Checkpoint& source, const VisionSpec& spec,
                                             std::function<void(Alias&)> rename) {
  return std::make_unique<TowerCheckpoint>(source, nullptr, spec, std::move(rename));
}

std::unique_ptr<Checkpoint> tower_checkpoint(std::unique_ptr<Checkpoint> mmproj, const VisionSpec& spec,
                                             std::function<void(Alias&)> rename) {
  Checkpoint& source = *mmproj;
  return std::make_unique<TowerCheckpoint>(source, std::move(mmproj), spec, std::move(rename));
}

}  // namespace anywarp
