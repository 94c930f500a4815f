#include "runtime/pooling/pooled_output.h"

#include <algorithm>
#include <cmath>

namespace anywarp {
namespace {

void scale_to_length_one(std::span<float> row) {
  constexpr double kLeastLength = 1e-12;  // as in PyTorch's normalize()
  double squares = 0;
  for (const float value : row) squares += double{value} * value;
  const auto factor = static_cast<float>(1 / std::max(std::sqrt(squares), kLeastLength));
  for (float& value : row) value *= factor;
}

}  // namespace

void PooledOutput::allocate(int most_rows) {
  for (Copy& copy : copies_)
    copy.rows = device_.allocate_staging(size_of(DType::kFloat32) * most_rows * stage_.width());
  if (stage_.spec().reranks()) score_ = stage_.read_score();
}

void PooledOutput::queue(const Tensor& rows) {
  Copy& copy = copies_[queued_++ % copies_.size()];
  copy.count = rows.size(0);
  if (copy.count > 0) device_.download(copy.rows.get(), rows.data(), rows.bytes());
}

float PooledOutput::score_of(std::span<const float> row) const {
  const bool squashes = stage_.spec().logit == PoolingSpec::Logit::kTanh;
  double logit = score_.bias;
  for (size_t i = 0; i < row.size(); ++i) {
    if (!std::isfinite(row[i])) return NAN;
    logit += double{score_.weights[i]} * (squashes ? std::tanh(row[i]) : row[i]);
  }
  return static_cast<float>(1 / (1 + std::exp(-logit)));
}

std::span<const float> PooledOutput::collect() {
  const Copy& copy = copies_[collected_++ % copies_.size()];
  const size_t width = stage_.width();
  const std::span values(reinterpret_cast<float*>(copy.rows.get()), copy.count * width);
  for (int64_t index = 0; index < copy.count; ++index) {
    const std::span<float> row = values.subspan(index * width, width);
    if (stage_.spec().reranks()) {
      values[index] = score_of(row);
    } else if (stage_.spec().normalize) {
      scale_to_length_one(row);
    }
  }
  return stage_.spec().reranks() ? values.first(copy.count) : values;
}

}  // namespace anywarp
