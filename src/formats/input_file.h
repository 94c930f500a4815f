#pragma once

#include <cstdint>

#include "core/system.h"

namespace anywarp {

// One of a model's files, open for reading. It is never mapped: reading holds no pages afterwards, and a file that
// shrinks under us is an error rather than a signal.
class InputFile {
 public:
  // Throws unless `path` is a readable regular file, and if it is a Git LFS pointer standing in for one.
  explicit InputFile(const fs::path& path);

  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }

  // Safe from many threads.
  void read(int64_t offset, int64_t bytes, void* out) const;
  std::string text(int64_t offset, int64_t bytes) const;

 private:
  struct Descriptor {
    explicit Descriptor(int number) : number(number) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();

    int number;
  };

  std::string name_;
  Descriptor descriptor_;
  int64_t size_ = 0;
};

}  // namespace anywarp
