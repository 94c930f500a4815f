#pragma once

#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "device/gpu/target.h"

namespace anywarp {

struct Grid {
  int64_t x = 1;
  int64_t y = 1;
  int64_t z = 1;
};

// One kernel with its compile-time constants. Only a model's sizes belong among them, never a count of tokens.
class Kernel {
 public:
  // `file` names kernels/gpu/<file>.h. Its last part names the entry, unless one is given.
  Kernel(std::string_view file, int threads, std::string_view entry = {});

  Kernel& constant(std::string_view name, int64_t value);
  Kernel& flag(std::string_view name, bool value);
  Kernel& type(std::string_view name, DType dtype);
  // A kernel's one array in the card's memory, or a null pointer if it is empty. Neither argument is copied.
  Kernel& table(std::string_view name, std::span<const uint32_t> words);
  Kernel& shared_memory(int64_t bytes);
  Kernel& blocks_per_core(int blocks);  // asks the compiler to leave registers for that many
  Kernel& matrix_unit(bool used);
  Kernel& group_matrix(bool used);
  Kernel& text(std::string_view source);                          // in place of the file
  Kernel& users_text(std::string_view source, int shared_bytes);  // the same, but the bytes are no constant

  const std::string& entry() const { return entry_; }
  int threads() const { return threads_; }
  int shared_bytes() const { return shared_bytes_; }
  bool uses_group_matrix() const { return matrix_unit_ && group_matrix_; }
  bool is_users() const { return is_users_; }

  // Such as "Out=float kCols=1536 kNorm", for people.
  std::string summary() const;

  // Equal for kernels with the same source and entry.
  std::string key() const;

  // The whole text, with no includes left: some compilers take neither headers nor -D options.
  // `preamble` comes before the dialect and the prelude.
  std::string source(const Target& target, std::string_view preamble = {}) const;

 private:
  std::string file_;
  std::string entry_;
  std::string constants_;
  std::string text_;
  std::string_view table_name_;
  std::span<const uint32_t> table_;
  int threads_;
  int shared_bytes_ = 0;
  int blocks_per_core_ = 1;
  bool matrix_unit_ = false;
  bool group_matrix_ = false;
  bool is_users_ = false;
};

// A source file that the build embedded, by its path below src/.
std::optional<std::string_view> embedded_source(std::string_view path);

}  // namespace anywarp
