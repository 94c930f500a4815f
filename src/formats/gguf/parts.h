// The files of one GGUF model: a single one, or NAME-00001-of-0000N.gguf and its siblings.
#pragma once

#include <deque>
#include <map>

#include "formats/gguf/file.h"

namespace anywarp::gguf {

class Parts {
 public:
  struct Tensor {
    const InputFile* file;
    const TensorEntry* entry;
  };

  // `path` is any part. Throws unless all are there and belong together.
  explicit Parts(const fs::path& path);

  // The part with the model's keys, and where it lies.
  const File& first() const { return files_.front(); }
  fs::path path() const { return first().input().name(); }

  const std::map<std::string, Tensor>& tensors() const { return tensors_; }
  const Tensor* find(const std::string& name) const;  // null if there is none

 private:
  void open_siblings(const fs::path& path, int64_t count);
  void add_tensors(const File& file);

  std::deque<File> files_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace anywarp::gguf
