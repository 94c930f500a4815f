#pragma once

#include "formats/checkpoint.h"

namespace anywarp {

// Another checkpoint, for those that change some of its answers.
class ForwardingCheckpoint : public Checkpoint {
 public:
  explicit ForwardingCheckpoint(std::unique_ptr<Checkpoint> source) : source_(std::move(source)) {}

  const fs::path& folder() const override { return source_->folder(); }
  fs::path file() const override { return source_->file(); }
  std::string metadata_json() const override { return source_->metadata_json(); }
  DType dtype() const override { return source_->dtype(); }
  bool has(const std::string& name) const override { return source_->has(name); }
  void check_all_used() const override { source_->check_all_used(); }
  CacheScales cache_scales(const std::string& module, CacheFormat format) const override {
    return source_->cache_scales(module, format);
  }

  std::vector<int64_t> integers(const std::string& name, const std::vector<int64_t>& shape, int64_t limit) override {
    return source_->integers(name, shape, limit);
  }
  void read(const StoredTensor& tensor, int64_t first, int64_t count, void* out, DType dtype) const override {
    source_->read(tensor, first, count, out, dtype);
  }
  void read_quantized(const StoredTensor& tensor, int64_t first, int64_t count, QuantRows& out) const override {
    source_->read_quantized(tensor, first, count, out);
  }

 protected:
  Checkpoint& source() const { return *source_; }

 private:
  std::unique_ptr<Checkpoint> source_;
};

}  // namespace anywarp
