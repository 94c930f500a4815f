#include "formats/aliases.h"

#include <map>

#include "formats/elements.h"
#include "formats/forwarding_checkpoint.h"
#include "formats/slice.h"

namespace anywarp {
namespace {

class AliasedCheckpoint final : public ForwardingCheckpoint {
 public:
  AliasedCheckpoint(std::unique_ptr<Checkpoint> source, TensorLayout layout)
      : ForwardingCheckpoint(std::move(source)), layout_(std::move(layout)) {}

  bool has(const std::string& name) const override { return source().has(alias_of(name, {0}).name); }

  StoredTensor expect(const std::string& name, const std::vector<int64_t>& shape) override {
    const Alias alias = alias_of(name, shape);
    StoredTensor tensor = source().expect(alias.name, alias.shape);
    if (tensor.quant && shape.size() != 2)
      throw Error(Status::kUnsupported, "Tensor {} is {}, but only matrices may be quantised. Convert the model again.",
                  name, tensor.quant->name);
    places_.insert_or_assign(name, Place{{source(), tensor, {.rows = alias.runs}}, alias.first_row, alias.restore});
    tensor.name = name;
    tensor.shape = shape;
    return tensor;
  }

  std::vector<int64_t> integers(const std::string& name, const std::vector<int64_t>& shape, int64_t limit) override {
    return source().integers(alias_of(name, shape).name, shape, limit);
  }

  void read(const StoredTensor& tensor, int64_t first, int64_t count, void* out, DType dtype) const override {
    check_elements(tensor, first, count);
    const Place& place = places_.at(tensor.name);
    first += place.first_row * (tensor.shape.size() == 1 ? 1 : tensor.shape.back());
    if (place.restore == nullptr) return place.stored.read(first, count, out, dtype);
    std::vector<float> values(count);
    place.stored.read(first, count, values.data(), DType::kFloat32);
    for (float& value : values) value = place.restore(value);
    convert(out, dtype, values.data(), DType::kFloat32, count);
  }

  void read_quantized(const StoredTensor& tensor, int64_t first, int64_t count, QuantRows& out) const override {
    check_rows(tensor, first, count);
    const Place& place = places_.at(tensor.name);
    place.stored.read_quantized(place.first_row + first, count, out);
  }

  int64_t read_quantized_columns(const StoredTensor& tensor, int64_t first, int64_t count, int64_t first_column,
                                 int64_t columns, QuantRows& out) const override {
    const Place& place = places_.at(tensor.name);
    if (!place.stored.cut().rows.empty()) {
      read_quantized(tensor, first, count, out);
      return 0;
    }
    return source().read_quantized_columns(place.stored.whole(), place.first_row + first, count, first_column, columns,
                                           out);
  }

 private:
  struct Place {
    Slice stored;
    int64_t first_row;
    std::function<float(float)> restore;
  };

  Alias alias_of(const std::string& name, const std::vector<int64_t>& shape) const {
    Alias alias{name, shape};
    layout_.alias(alias);
    for (const std::string& other : alias.other_names) {
      if (!source().has(alias.name) && source().has(other)) alias.name = other;
    }
    return alias;
  }

  TensorLayout layout_;
  std::map<std::string, Place> places_;
};

}  // namespace

std::unique_ptr<Checkpoint> with_aliases(std::unique_ptr<Checkpoint> source, const TensorLayout& layout) {
  if (!layout.alias) return source;
  return std::make_unique<AliasedCheckpoint>(std::move(source), layout);
}

}  // namespace anywarp
