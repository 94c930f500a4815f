#include "exercise.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "models/model.h"

namespace anywarp::fuzz {
namespace {

void insist(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "Broken: %s\n", claim);
  std::abort();
}

template <class Action>
void allow_refusal(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    const Status status = error.status();
    insist(status == Status::kBadModel || status == Status::kUnsupported || status == Status::kNumeric, error.what());
  }
}

// What the kernels rely on.
void check_promises(const StoredTensor& tensor, const QuantRows& rows) {
  const auto finite = [](float value) { return std::isfinite(value); };
  const auto valid = [&](uint8_t code) {
    return code >> rows.type.bits == 0 && (rows.type.levels != Levels::kFp8 || (code & 0x7f) != 0x7f);
  };
  insist(rows.type == tensor.quant && rows.cols == tensor.shape[1], "rows are as described");
  insist(rows.cols % kQuantChunk == 0 && rows.type.span % kQuantChunk == 0, "widths are whole chunks");
  insist(std::ranges::all_of(rows.codes, valid), "codes are valid");
  insist(!rows.type.fp8_sub_scales || std::ranges::all_of(rows.sub_scales, [](int8_t code) { return code >= 0; }),
         "FP8 sub-scales have no sign");
  insist(std::ranges::all_of(rows.scales, finite) && std::ranges::all_of(rows.mins, finite), "scales are finite");
  std::vector<int32_t> columns = tensor.column_order;
  std::ranges::sort(columns);
  insist(columns.empty() || (std::ssize(columns) == rows.cols && columns.front() == 0 &&
                             columns.back() == rows.cols - 1 && std::ranges::adjacent_find(columns) == columns.end()),
         "the column order is a permutation");
}

void read_both_ends(Checkpoint& checkpoint, const std::string& name, const std::vector<int64_t>& shape) {
  const StoredTensor tensor = checkpoint.expect(name, shape);
  const int64_t elements = shape.size() == 1 ? shape[0] : shape[0] * shape[1];
  const int64_t count = std::min<int64_t>(elements, 300);
  std::vector<float> wide(count);
  std::vector<uint16_t> narrow(count);
  checkpoint.read(tensor, 0, count, wide.data(), DType::kFloat32);
  if (tensor.quant) {
    QuantRows rows;
    const int64_t row_count = std::min<int64_t>(shape[0], 3);
    checkpoint.read_quantized(tensor, shape[0] - row_count, row_count, rows);
    check_promises(tensor, rows);
  }
  checkpoint.read(tensor, elements - count, count, narrow.data(), DType::kFloat16);
}

void read_tensors(const Model& model) {
  Checkpoint& checkpoint = *model.checkpoint;
  const ModelConfig& config = model.config;
  const auto* attention = config.first<AttentionSpec>();
  const auto* mlp = config.first<MlpSpec>();
  if (attention == nullptr || mlp == nullptr) return;
  const int64_t queries = int64_t{attention->heads} * attention->head_dim;
  const std::pair<std::string, std::vector<int64_t>> wanted[] = {
      {"model.embed_tokens.weight", {config.vocab_size, config.hidden_size}},
      {"model.norm.weight", {config.hidden_size}},
      {"model.layers.0.self_attn.q_proj.weight", {queries, config.hidden_size}},
      {"model.layers.0.self_attn.q_proj.bias", {queries}},
      {"model.layers.0.mlp.down_proj.weight", {config.hidden_size, mlp->width}},
  };
  insist(is_float(checkpoint.dtype()), "the model's type is a float");
  insist(attention->rotary.dim() > 0 && attention->rotary.dim() <= attention->head_dim,
         "a part of each head is rotated");
  for (const auto& tensor : wanted)
    if (checkpoint.has(tensor.first) || tensor.first.ends_with(".bias"))
      allow_refusal([&] { read_both_ends(checkpoint, tensor.first, tensor.second); });
  if (const auto* moe = config.first<MoeSpec>()) {
    const std::string last = format("model.layers.1.mlp.experts.{}.", moe->routing.experts - 1);
    allow_refusal([&] { read_both_ends(checkpoint, last + "up_proj.weight", {moe->width, config.hidden_size}); });
    allow_refusal([&] { read_both_ends(checkpoint, last + "down_proj.weight", {config.hidden_size, moe->width}); });
  }
  insist(checkpoint.metadata_json().empty() == checkpoint.file().empty(), "a GGUF has metadata");
  checkpoint.check_all_used();
}

}  // namespace

std::vector<std::string_view> pieces_of(const uint8_t* data, size_t size) {
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  std::vector<std::string_view> pieces;
  for (size_t end = rest.find(kSeparator); end != std::string_view::npos; end = rest.find(kSeparator)) {
    pieces.push_back(rest.substr(0, end));
    rest.remove_prefix(end + kSeparator.size());
  }
  pieces.push_back(rest);
  return pieces;
}

fs::path write(const std::string& name, std::string_view content) {
  static const TemporaryFolder folder;
  fs::path file = folder.path() / name;
  fs::remove(file);  // some file systems flush a file that is truncated and written again
  insist(std::ofstream(file).write(content.data(), std::ssize(content)).flush().good(), "the input was written");
  return file;
}

void exercise(const fs::path& path) {
  allow_refusal([&] { read_tensors(open_model(path)); });
}

}  // namespace anywarp::fuzz
