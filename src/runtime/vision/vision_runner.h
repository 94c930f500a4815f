#pragma once

#include <atomic>

#include "models/vision/tower.h"
#include "runtime/load_options.h"
#include "runtime/vision/feature_cache.h"
#include "runtime/vision/image_rows.h"

namespace anywarp {

constexpr int kMostImageTokens = 16384;

// A tower whose tensors are declared in `weights`.
std::unique_ptr<VisionTower> declare_tower(Weights& weights, const VisionSpec& spec, int text_width);

// Runs a vision tower before the steps that have images' tokens. An image is encoded whole when a step first needs a
// part of it, and its features stay on the device for the steps and the requests that follow.
//
// Of several ranks only the first has the tower. The others get the planes that are added after layers.
class VisionRunner {
 public:
  // The model has a tower. No memory is taken yet.
  VisionRunner(const ModelShare& model, Device& device, DType dtype, const LoadOptions& options, const Limits& limits);

  const VisionSpec& spec() const { return spec_; }
  int picture_tokens() const { return picture_tokens_; }  // the most that a picture should get, in all of its tiles
  int image_tokens() const { return image_tokens_; }      // the most that one image can have
  int64_t encoded() const { return encoded_; }            // images so far. Any thread may ask

  Weights& weights() { return weights_; }
  int64_t bytes() const { return storage_->bytes(); }  // beside the weights and the workspace
  void allocate() { storage_->allocate(); }

  // Of the tower, at each size where the choice of kernel changes.
  void dry_run(Workspace& workspace);

  // Before a step. In a dry run, and on the other ranks, the items' images are null.
  ImageRows prepare(Workspace& workspace, std::span<const ops::BatchItem> items);

 private:
  int tokens_of(const Image& image) const;
  std::vector<Tensor> cached_rows(int64_t first, int64_t count) const;
  int64_t first_row_of(Workspace& workspace, const Image& image);

  const VisionSpec spec_;
  ops::Collectives* ranks_;
  const int picture_tokens_;
  const int image_tokens_;
  Weights weights_;
  std::unique_ptr<VisionTower> tower_;  // null on the other ranks
  std::shared_ptr<Storage> storage_;
  std::vector<Tensor> step_planes_;    // each [batch tokens, hidden]
  std::vector<Tensor> cached_planes_;  // each [the cache's rows, hidden]
  FeatureCache cache_;
  std::atomic<int64_t> encoded_ = 0;
};

}  // namespace anywarp
