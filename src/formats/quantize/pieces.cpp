#include "formats/quantize/pieces.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/math.h"
#include "formats/expert_names.h"
#include "formats/gguf/names.h"

namespace anywarp::gguf {
namespace {

// Its values pass through float32, which holds those below 2^24 exactly.
constexpr TensorType kInt32Type{.id = 26, .name = "I32", .block_bytes = 4, .dtype = DType::kInt32};

int64_t product_of(std::span<const int64_t> sides) {
  return std::accumulate(sides.begin(), sides.end(), int64_t{1}, std::multiplies<>());
}

// Vectors, convolutions and routers are float32, as llama.cpp wants them. A matrix that no quantised type fits keeps
// its own.
const TensorType* type_to_write(const StoredTensor& tensor, const std::string& gguf_name) {
  if (tensor.quant) return find_type(tensor.quant->name);
  const bool exact = tensor.shape.size() != 2 || gguf_name.find("ffn_gate_inp") != std::string::npos;
  return find_type(exact || tensor.dtype == DType::kFloat32 ? "F32" : tensor.dtype == DType::kFloat16 ? "F16" : "BF16");
}

Piece piece_of(const QuantizingCheckpoint& checkpoint, const StoredTensor& tensor, const Target& target) {
  const int64_t cols = product_of(std::span(tensor.shape).subspan(1));
  const auto read = [=, &checkpoint, &tensor](int64_t first, int64_t count, float* out) {
    const int64_t run = target.rows.empty() ? count : 1;
    for (int64_t row = first; row < first + count; row += run)
      checkpoint.read_original(tensor, target.rows.empty() ? row : target.rows[row], run, out + (row - first) * cols);
    if (target.store != nullptr) std::transform(out, out + count * cols, out, target.store);
    for (int64_t row = 0; row < count && !target.columns.empty(); ++row) {
      const std::vector<float> as_read(out + row * cols, out + (row + 1) * cols);
      for (int64_t col = 0; col < cols; ++col) out[row * cols + col] = as_read[target.columns[col]];
    }
  };
  return {.first_row = target.first_row,
          .rows = target.rows.empty() ? tensor.shape[0] : std::ssize(target.rows),
          .cols = cols,
          .read = read,
          .kept = QuantizingCheckpoint::is_kept(tensor) ? &tensor : nullptr};
}

class Planner {
 public:
  Planner(const QuantizingCheckpoint& checkpoint, const Description& description)
      : checkpoint_(checkpoint), description_(description) {
    contents.keys = description.keys;
  }

  void add(const StoredTensor& tensor) {
    Target target = target_of(tensor.name, tensor.shape);
    if (const std::optional<ExpertName> expert = ExpertName::parse(target.name)) {
      target.name = expert->prefix + expert->matrix;
      target.first_row = expert->first_row(target.shape[0], /*fused=*/false);
      target.shape.insert(target.shape.begin(), description_.experts);
    }
    std::string name = tensor_name(target.name);
    if (name.empty() || (target.restore == nullptr) != (target.store == nullptr)) throw unwritable(tensor.name);
    if (name == "output.weight" && checkpoint_.tied()) name = "token_embd.weight";
    if (name.ends_with("attn_kv_b.weight")) return add_latent_halves(tensor, name.substr(0, name.find("attn_")));
    if (description_.paired_head_dim > 0 && is_rotated(name)) {
      target.rows.resize(tensor.shape[0]);
      for (int64_t row = 0; row < tensor.shape[0]; ++row)
        target.rows[paired_row(row, description_.paired_head_dim)] = row;
    }
    if (target.runs.empty()) return add_piece(tensor, name, target.shape, piece_of(checkpoint_, tensor, target));
    for (int64_t done = 0; const Run& run : target.runs) {
      target.first_row = run.first;
      target.rows.resize(run.count);
      std::iota(target.rows.begin(), target.rows.end(), std::exchange(done, done + run.count));
      add_piece(tensor, name, target.shape, piece_of(checkpoint_, tensor, target));
    }
  }

  void add_integers(const std::string& asked, const QuantizingCheckpoint::Integers& integers) {
    const Target target = target_of(asked, integers.shape);
    const std::string name = tensor_name(target.name);
    if (!target.key.empty()) {
      contents.keys[target.key] = wide_integers(integers.values);
    } else if (!name.empty() && std::ranges::max(integers.values) < 1 << 24) {
      add_values(name, &kInt32Type, target.shape, integers.values);
    } else {
      throw unwritable(asked);
    }
  }

  // `values` must outlive the contents.
  template <class T>
  void add_values(const std::string& name, const TensorType* type, const std::vector<int64_t>& shape,
                  const std::vector<T>& values) {
    const auto read = [&values](int64_t first, int64_t count, float* out) {
      for (int64_t i = 0; i < count; ++i) out[i] = static_cast<float>(values[first + i]);
    };
    contents.pieces.push_back({.entry = contents.entries.size(), .rows = std::ssize(values), .cols = 1, .read = read});
    add_entry(name, type, shape);
  }

  Contents contents;

 private:
  static Error unwritable(const std::string& name) {
    return {Status::kUnsupported, "Tensor {} cannot be written as GGUF. Use --quantize when you run the model.", name};
  }

  Target target_of(const std::string& name, const std::vector<int64_t>& shape) const {
    Target target{{name, shape}};
    if (description_.place) description_.place(target);
    return target;
  }

  void add_entry(const std::string& name, const TensorType* type, const std::vector<int64_t>& shape) {
    std::vector<TensorEntry>& entries = contents.entries;
    const int64_t offset =
        entries.empty() ? 0 : round_up(entries.back().offset + entries.back().bytes, kDefaultAlignment);
    entries.push_back({name, type, shape, offset, product_of(shape) / shape.back() * type->row_bytes(shape.back())});
  }

  void add_piece(const StoredTensor& tensor, const std::string& name, const std::vector<int64_t>& shape, Piece piece) {
    const TensorType* const type = type_to_write(tensor, name);
    const auto [known, fresh] = entry_of_.try_emplace(name, contents.entries.size());
    if (fresh) add_entry(name, type, shape);
    if (contents.entries[known->second].type != type) throw unwritable(tensor.name);
    piece.entry = known->second;
    contents.pieces.push_back(std::move(piece));
  }

  // llama.cpp caches only the latents if it gets this matrix as two: each head's keys transposed, and its values.
  void add_latent_halves(const StoredTensor& tensor, const std::string& layer) {
    const int64_t heads = description_.latent.heads;
    const int64_t key_rows = description_.latent.key_rows;
    const int64_t value_rows = description_.latent.value_rows;
    const int64_t rank = tensor.shape[1];
    const auto read_keys = [=, &checkpoint = checkpoint_, &tensor](int64_t first, int64_t count, float* out) {
      std::vector<float> keys(key_rows * rank);
      for (int64_t head = first / rank; head < (first + count) / rank; ++head, out += keys.size()) {
        checkpoint.read_original(tensor, head * (key_rows + value_rows), key_rows, keys.data());
        for (int64_t i = 0; i < std::ssize(keys); ++i) out[i] = keys[i % key_rows * rank + i / key_rows];
      }
    };
    add_piece(tensor, layer + "attn_k_b.weight", {heads, rank, key_rows},
              {.rows = heads * rank, .cols = key_rows, .row_unit = rank, .read = read_keys});
    Target values;
    for (int64_t row = 0; row < tensor.shape[0]; ++row)
      if (row % (key_rows + value_rows) >= key_rows) values.rows.push_back(row);
    add_piece(tensor, layer + "attn_v_b.weight", {heads, value_rows, rank}, piece_of(checkpoint_, tensor, values));
  }

  const QuantizingCheckpoint& checkpoint_;
  const Description& description_;
  std::map<std::string, size_t> entry_of_;
};

}  // namespace

Contents lay_out(const QuantizingCheckpoint& checkpoint, const Description& description) {
  Planner planner(checkpoint, description);
  for (const StoredTensor& tensor : checkpoint.expected()) planner.add(tensor);
  for (const auto& [name, integers] : checkpoint.expected_integers()) planner.add_integers(name, integers);
  for (const auto& [name, values] : description.tables)
    planner.add_values(name, find_type("F32"), {std::ssize(values)}, values);
  return std::move(planner.contents);
}

}  // namespace anywarp::gguf
