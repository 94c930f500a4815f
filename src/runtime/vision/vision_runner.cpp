#include "runtime/vision/vision_runner.h"

#include <algorithm>

#include "models/vision/vision.h"
#include "ops/gemm/linear.h"
#include "ops/transfer/collectives.h"
#include "runtime/model_builder.h"

namespace anywarp {
namespace {

// A tower's attention grows with the square of the tokens, and other requests wait while it runs.
constexpr int kCardImageTokens = 4096;
constexpr int kCpuImageTokens = 1024;

constexpr int64_t kLeastCachedTokens = 4096;
constexpr int64_t kRowAlignment = 8;  // of an image in the cache: a product's result must start on a whole vector

// What the products of a few rows may need beyond those of the dry run, for the sums that their blocks share.
constexpr int64_t kOtherKernelsScratch = 64 << 20;

int tile_tokens_of(const VisionSpec& spec) {
  const int side = spec.resizing.tile / spec.token_side();
  return side * side;
}

int picture_tokens_of(const VisionSpec& spec, const Device& device, const LoadOptions& options) {
  const Resizing& resizing = spec.resizing;
  const int asked = options.max_image_tokens;
  if (resizing.tile > 0) {
    const int64_t across = ceil_div(resizing.longest_edge, resizing.tile);
    const auto all = static_cast<int>((resizing.splits && across > 1 ? across * across + 1 : 1) * tile_tokens_of(spec));
    return asked > 0 ? std::clamp(asked, tile_tokens_of(spec), all) : all;
  }
  if (asked > 0) return asked;
  const int64_t stated = resizing.most_pixels / (int64_t{spec.token_side()} * spec.token_side());
  return static_cast<int>(std::clamp<int64_t>(stated, 1, device.is_gpu() ? kCardImageTokens : kCpuImageTokens));
}

// Two of the largest images, so that one whose prompt takes several steps is not pushed out by the next.
int64_t cached_tokens_of(int image_tokens, const Limits& limits) {
  const int64_t usual = std::max(int64_t{2} * image_tokens, kLeastCachedTokens);
  return round_up(std::max<int64_t>(image_tokens, std::min(usual, int64_t{limits.sequences} * limits.positions)),
                  kRowAlignment);
}

}  // namespace

std::unique_ptr<VisionTower> declare_tower(Weights& weights, const VisionSpec& spec, int text_width) {
  CacheStore no_caches;
  const Sharding whole;
  ModelBuilder builder(weights, no_caches, CacheFormat::kAuto, whole, nullptr);
  VisionTower::Rotation rotation;
  if (spec.theta > 0)
    rotation = {weights.constants(VisionTower::Rotation::frequencies_of(spec)),
                weights.indices(VisionTower::Rotation::axes_of(spec))};
  return std::make_unique<VisionTower>(builder, spec, text_width, rotation);
}

VisionRunner::VisionRunner(const ModelShare& model, Device& device, DType dtype, const LoadOptions& options,
                           const Limits& limits)
    : spec_(model.vision->spec),
      ranks_(model.sharding.collectives),
      picture_tokens_(picture_tokens_of(spec_, device, options)),
      image_tokens_(spec_.resizing.tile > 0 ? tile_tokens_of(spec_) : std::min(picture_tokens_, limits.positions)),
      weights_(*model.vision->checkpoint, device, dtype),
      tower_(model.sharding.rank == 0 ? declare_tower(weights_, spec_, model.config.hidden_size) : nullptr),
      storage_(std::make_shared<Storage>(device)),
      cache_(cached_tokens_of(image_tokens_, limits)) {
  const int64_t width = model.config.hidden_size;
  for (size_t plane = 0; plane <= spec_.deepstack.size(); ++plane) {
    const int64_t rows = tower_ || plane > 0 ? limits.batch_tokens : 0;
    step_planes_.push_back(Tensor::append_to(storage_, DType::kFloat32, {rows, width}));
    if (tower_)
      cached_planes_.push_back(Tensor::append_to(storage_, ops::activation_dtype(device, dtype),
                                                 {cached_tokens_of(image_tokens_, limits), width}));
  }
}

int VisionRunner::tokens_of(const Image& image) const {
  return image.width / spec_.token_side() * (image.height / spec_.token_side());
}

std::vector<Tensor> VisionRunner::cached_rows(int64_t first, int64_t count) const {
  std::vector<Tensor> rows;
  rows.reserve(cached_planes_.size());
  for (const Tensor& plane : cached_planes_) rows.push_back(plane.rows(first, count));
  return rows;
}

void VisionRunner::dry_run(Workspace& workspace) {
  if (!tower_) return;
  const auto encode = [&](const Image& image) { tower_->encode(workspace, cached_rows(0, tokens_of(image)), image); };
  if (spec_.resizing.tile > 0) return encode({spec_.resizing.tile, spec_.resizing.tile});
  const int side = spec_.token_side();
  const auto least = static_cast<int>(std::clamp<int64_t>(spec_.resizing.least_pixels / side / side, 1, image_tokens_));
  for (const int tokens : {4, 16, 64, 96, 128, 192, 256, 512, 1024, 2048, image_tokens_}) {
    if (tokens > least && tokens <= image_tokens_) encode({tokens * side, side});
  }
  // Smaller images are rare, so their kernels are compiled when one comes, and not with every model.
  const Workspace::Scope scope(workspace);
  workspace.take_bytes(kOtherKernelsScratch);
  encode({least * side, side});
}

int64_t VisionRunner::first_row_of(Workspace& workspace, const Image& image) {
  if (const std::optional<int64_t> known = cache_.find(image.key)) return *known;
  const int64_t first = cache_.add(image.key, round_up(tokens_of(image), kRowAlignment));
  tower_->encode(workspace, cached_rows(first, tokens_of(image)), image);
  ++encoded_;
  return first;
}

// Each run is copied out at once, since the step's next image may take its place in the cache.
ImageRows VisionRunner::prepare(Workspace& workspace, std::span<const ops::BatchItem> items) {
  ImageRows rows{.planes = step_planes_};
  int token = 0;
  int row = 0;
  for (const ops::BatchItem& item : items) {
    for (const ops::ImageRun& run : item.images) {
      const int64_t first = run.image ? first_row_of(workspace, *run.image) + run.skipped : 0;
      for (size_t plane = 0; plane < cached_planes_.size(); ++plane)
        ops::copy(step_planes_[plane].rows(row, run.count), cached_planes_[plane].rows(first, run.count));
      rows.runs.push_back({token + run.token, row, run.count});
      row += run.count;
    }
    token += static_cast<int>(item.tokens.size());
  }
  for (size_t plane = 1; plane < step_planes_.size() && ranks_ != nullptr && row > 0; ++plane) {
    if (!tower_) ops::clear(step_planes_[plane].rows(0, row));
    ranks_->sum(step_planes_[plane].rows(0, row));
  }
  return rows;
}

}  // namespace anywarp
