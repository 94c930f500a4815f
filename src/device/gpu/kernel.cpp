#include "device/gpu/kernel.h"

#include <algorithm>
#include <set>

#include "core/error.h"

namespace anywarp {
namespace {

std::string_view dialect_name(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return "float";
    case DType::kFloat16: return "f16";
    case DType::kBFloat16: return "bf16";
    case DType::kInt32: return "int";
    case DType::kFloat64: return "double";
    case DType::kInt8: return "signed char";
    case DType::kInt16: return "short";
    case DType::kInt64: return "long long";
    case DType::kUInt8: return "unsigned char";
    case DType::kUInt16: return "unsigned short";
    case DType::kUInt32: return "unsigned";
    case DType::kUInt64: return "unsigned long long";
    case DType::kBool: return "bool";
  }
  return {};
}

std::string table_definition(std::string_view name, std::span<const uint32_t> words) {
  if (name.empty()) return {};
  if (words.empty()) return format("constexpr const u32* {} = nullptr;\n", name);
  std::string text = format("alignas(16) __device__ const u32 {}[] = ", name) + '{';
  for (const uint32_t word : words) text.append(std::to_string(word)).append("u,");
  return text + "};\n";
}

// Pastes embedded sources together, each once, with #line marks so that a compiler's messages point at the files.
class Assembler {
 public:
  void add_text(std::string_view text, std::string_view path) {
    text_ += format("#line 1 \"{}\"\n", path);
    for (int number = 1; !text.empty(); ++number) {
      const std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(text.size(), line.size() + 1));
      if (line.starts_with("#include \"")) {
        add_file(quoted_part(line));
        text_ += format("#line {} \"{}\"", number + 1, path);
      } else if (line != "#pragma once") {
        text_ += line;
      }
      text_ += '\n';
    }
  }

  void add_file(std::string_view path) {
    if (!added_.emplace(path).second) return;
    const std::optional<std::string_view> text = embedded_source(path);
    if (!text) throw Error(Status::kInternal, "The kernel source {} is not embedded in this build.", path);
    add_text(*text, path);
  }

  const std::string& text() const { return text_; }

 private:
  static std::string_view quoted_part(std::string_view line) {
    line.remove_prefix(line.find('"') + 1);
    return line.substr(0, line.find('"'));
  }

  std::string text_;
  std::set<std::string> added_;
};

}  // namespace

Kernel::Kernel(std::string_view file, int threads, std::string_view entry)
    : file_(file), entry_(entry.empty() ? file.substr(file.rfind('/') + 1) : entry), threads_(threads) {}

Kernel& Kernel::constant(std::string_view name, int64_t value) {
  constants_.append("constexpr int ").append(name).append(" = ").append(std::to_string(value)).append(";\n");
  return *this;
}

Kernel& Kernel::flag(std::string_view name, bool value) {
  constants_.append("constexpr bool ").append(name).append(value ? " = true;\n" : " = false;\n");
  return *this;
}

Kernel& Kernel::type(std::string_view name, DType dtype) {
  constants_.append("using ").append(name).append(" = ").append(dialect_name(dtype)).append(";\n");
  return *this;
}

Kernel& Kernel::table(std::string_view name, std::span<const uint32_t> words) {
  table_name_ = name;
  table_ = words;
  return *this;
}

Kernel& Kernel::shared_memory(int64_t bytes) {
  shared_bytes_ = static_cast<int>(bytes);
  return constant("kSharedBytes", bytes);
}

Kernel& Kernel::blocks_per_core(int blocks) {
  blocks_per_core_ = blocks;
  return *this;
}

Kernel& Kernel::matrix_unit(bool used) {
  matrix_unit_ = used;
  return *this;
}

Kernel& Kernel::group_matrix(bool used) {
  group_matrix_ = used;
  return *this;
}

Kernel& Kernel::text(std::string_view source) {
  text_ = source;
  return *this;
}

Kernel& Kernel::users_text(std::string_view source, int shared_bytes) {
  is_users_ = true;
  shared_bytes_ = shared_bytes;
  return text(source);
}

std::string Kernel::summary() const {
  std::vector<std::string> parts;
  for (const std::string& line : split(constants_, '\n')) {
    const std::vector<std::string> words = split(line.substr(0, line.size() - 1), ' ');  // ... name = value
    const std::string& name = words[words.size() - 3];
    if (words.back() != "false") parts.push_back(words.back() == "true" ? name : name + '=' + words.back());
  }
  return join(parts, " ");
}

std::string Kernel::key() const {
  return entry_ + ' ' + std::to_string(threads_) + ' ' + std::to_string(blocks_per_core_) + ' ' +
         std::to_string(shared_bytes_) + (uses_group_matrix() ? " group" : "") + (matrix_unit_ ? " matrix\n" : "\n") +
         constants_ + text_ + std::string(reinterpret_cast<const char*>(table_.data()), table_.size_bytes());
}

std::string Kernel::source(const Target& target, std::string_view preamble) const {
  Assembler assembler;
  const Features& has = target.features;
  std::string settings;
  for (const auto& [name, on] : {std::pair{"SHUFFLE", has.shuffle},
                                 {"BALLOT", has.ballot},
                                 {"HALF", has.half},
                                 {"INT8_DOT", has.int8_dot},
                                 {"FLOAT16_DOT", has.float16_dot},
                                 {"MATRIX", matrix_unit_},
                                 {"MATRIX_INT8", matrix_unit_ && has.matrix_int8},
                                 {"GROUP_MATRIX", uses_group_matrix()},
                                 {"BLOCK_MATRIX", has.block_matrix},
                                 {"ASYNC_COPY", has.async_copy},
                                 {"EARLY_LAUNCH", has.early_launch}})
    settings += format("#define AW_USE_{} {}\n", name, int{on});
  assembler.add_text(format("{}namespace anywarp {\nconstexpr int kWarpSize = {};\n}\n", settings, target.warp_size),
                     "settings");
  assembler.add_text(preamble, "preamble");
  assembler.add_file("kernels/gpu/dialect.h");
  assembler.add_file(target.prelude);
  assembler.add_file("kernels/gpu/warp.h");
  assembler.add_text(
      format("namespace anywarp {\nconstexpr int kThreads = {};\nconstexpr int kBlocksPerCore = {};\n{}}\n", threads_,
             blocks_per_core_, constants_ + table_definition(table_name_, table_)),
      "constants");
  if (text_.empty()) {
    assembler.add_file(format("kernels/gpu/{}.h", file_));
  } else {
    assembler.add_text(text_, file_);
  }
  return assembler.text();
}

}  // namespace anywarp
