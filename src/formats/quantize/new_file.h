#pragma once

#include <cstdint>

#include "core/system.h"

namespace anywarp {

// A file that gets its name only once it is whole, and never takes the place of another.
class NewFile {
 public:
  // Until publish() it has no name at all, so even a killed process leaves nothing. Where the file system cannot do
  // that, or `unnamed` is false, it has a hidden name in the same folder. Throws if `path` exists or cannot be made.
  explicit NewFile(fs::path path, bool unnamed = true);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  // Sets the size, filling with zeros. Throws if the disk has no room for it.
  void reserve(int64_t bytes);

  // Safe from many threads.
  void write(int64_t offset, const void* data, int64_t bytes);

  // A name that opens the file until publish().
  fs::path readable_path() const;

  // Throws if `path` has appeared meanwhile.
  void publish();

 private:
  bool rename_without_replacing() const;
  [[noreturn]] void fail(int code) const;

  fs::path path_;
  fs::path hidden_;  // empty if it has no name
  int descriptor_ = -1;
};

}  // namespace anywarp
