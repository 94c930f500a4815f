#include "formats/interleaved_experts.h"

#include "formats/elements.h"
#include "formats/packed/layouts.h"

namespace anywarp {

InterleavedPart::InterleavedPart(TensorIndex& tensors, packed::StripCache& strips, const ExpertName& expert,
                                 int64_t experts, const std::vector<int64_t>& shape, bool takes_turns)
    : member_(tensors.take_member(expert.stack() + (shape.size() == 1 ? "_bias" : ""), expert.number, experts)),
      strips_(strips),
      dtype_(member_.expect_floats()),
      cols_(shape.size() == 1 ? 1 : shape[1]),
      step_(takes_turns && !expert.is_down() ? 2 : 1),
      offset_(takes_turns && expert.is_up() ? 1 : 0),
      skipped_(!takes_turns && expert.is_up() ? shape[0] : 0) {
  const int64_t outputs = (expert.is_down() ? 1 : 2) * shape[0];
  member_.expect_shape(shape.size() == 1 ? std::vector{outputs} : std::vector{cols_, outputs});
}

void InterleavedPart::read(const StoredTensor& stored, int64_t first, int64_t count, void* out, DType dtype) const {
  read_unpacked({stored.name, dtype_, {stored.shape[0], cols_}}, std::bind_front(&InterleavedPart::unpack, this), first,
                count, out, dtype);
}

void InterleavedPart::unpack(int64_t first, int64_t count, float* out) const {
  first += skipped_;
  const int64_t output_bytes = step_ * size_of(dtype_);
  const std::vector<uint8_t> lines = member_.shape.size() == 1
                                         ? packed::read_lines(member_, output_bytes, first, first + count)
                                         : strips_.read(member_, first * output_bytes, count * output_bytes);
  std::vector<float> values(cols_ * count * step_);
  convert(values.data(), DType::kFloat32, lines.data(), dtype_, std::ssize(values));
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t col = 0; col < cols_; ++col) out[row * cols_ + col] = values[(col * count + row) * step_ + offset_];
  }
}

}  // namespace anywarp
