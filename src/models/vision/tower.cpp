#include "models/vision/tower.h"

#include <algorithm>

#include "models/config/rotary.h"
#include "models/vision/tower_blocks.h"
#include "models/vision/tower_checkpoint.h"
#include "ops/attention/encoder_attention.h"
#include "ops/image/image.h"

namespace anywarp {
namespace {

std::vector<Part> qkv_parts(const VisionSpec& spec) {
  if (spec.fused_qkv) return {{"attn_qkv", int64_t{3} * spec.hidden_size}};
  return {{"attn_q", spec.hidden_size}, {"attn_k", spec.hidden_size}, {"attn_v", spec.hidden_size}};
}

// The row and the column of each patch. The patches of a token come together, so merging them moves nothing.
std::vector<int32_t> places_of_patches(int rows, int columns, int merge) {
  std::vector<int32_t> places;
  places.reserve(size_t{2} * rows * columns);
  for (int patch = 0; patch < rows * columns; ++patch) {
    const int token = patch / (merge * merge);
    places.push_back(token / (columns / merge) * merge + patch / merge % merge);
    places.push_back(token % (columns / merge) * merge + patch % merge);
  }
  return places;
}

}  // namespace

class VisionTower::Layer {
 public:
  Layer(const BlockSite& site, const VisionSpec& spec)
      : heads_{spec.heads, spec.head_dim(), site.builder.dtype()},
        ln1_(site, "ln1", spec.hidden_size),
        qkv_(site, qkv_parts(spec), spec.hidden_size, {.bias = !spec.fused_qkv}),
        qkv_bias_(spec.fused_qkv ? site.builder.vector({site.name("attn_qkv.bias"), 3 * heads_.width()}) : Tensor()),
        attn_out_(site, {{"attn_out", spec.hidden_size}}, spec.hidden_size, {.bias = true}),
        ln2_(site, "ln2", spec.hidden_size),
        mlp_(site, spec.hidden_size, {"ffn_up", spec.mlp_width}, {"ffn_down", spec.hidden_size},
             spec.exact_gelu ? ops::Gelu::kExact : ops::Gelu::kTanh) {}

  // Updates x: float32 [patches, hidden].
  void forward(const Step& step, const Tensor& x, const Tensor& angles, const ops::FlatBatch& batch) const {
    attend(step, x, angles, batch);
    const Workspace::Scope scope(step.workspace);
    x += mlp_(step, ln2_(step, x));
  }

 private:
  void attend(const Step& step, const Tensor& x, const Tensor& angles, const ops::FlatBatch& batch) const {
    const Workspace::Scope scope(step.workspace);
    const DType dtype = ops::encoder_dtype(x.device(), heads_.dtype);
    const Tensor qkv = qkv_(step, {ln1_(step, x)}).as(dtype);
    const Tensor attended = step.workspace.take(dtype, x.shape());
    ops::encoder_attention(step.workspace, attended, {qkv, qkv_bias_, angles}, heads_, batch);
    x += attn_out_(step, {attended});
  }

  ops::EncoderHeads heads_;
  TowerNorm ln1_;
  Linear qkv_;
  Tensor qkv_bias_;
  Linear attn_out_;
  TowerNorm ln2_;
  TowerMlp mlp_;
};

// Normalises, joins the patches of each token, and brings them to the text model's width.
class VisionTower::Projector {
 public:
  // The one after the last layer normalises each patch.
  Projector(Builder& builder, const VisionSpec& spec, int text_width)
      : joined_(joined_width(spec)), norm_({builder, "v", 0, spec.eps}, "post_ln", spec.hidden_size) {
    const BlockSite site{builder, "mm", 0, spec.eps};
    if (spec.mlp_projector) {
      mlp_.emplace(site, joined_, Part{"0", joined_}, Part{"2", text_width}, ops::Gelu::kExact);
    } else {
      matrix_.emplace(site, std::vector<Part>{{"model.fc", text_width}}, joined_);
    }
  }

  // Those of deepstack layers normalise each token.
  Projector(const BlockSite& site, const VisionSpec& spec, int text_width)
      : joined_(joined_width(spec)),
        norm_(site, "norm", joined_),
        mlp_(std::in_place, site, joined_, Part{"fc1", joined_}, Part{"fc2", text_width}, ops::Gelu::kExact) {}

  void project(const Step& step, const Tensor& out, const Tensor& x) const {
    const Workspace::Scope scope(step.workspace);
    const Tensor tokens = norm_(step, x).reshape({out.size(0), joined_});
    const Pending result = mlp_ ? (*mlp_)(step, tokens) : matrix_.value()(step, {tokens});
    result.operation.run(step, out, result.input, /*accumulate=*/false);
  }

 private:
  static int64_t joined_width(const VisionSpec& spec) { return int64_t{spec.hidden_size} * spec.merge * spec.merge; }

  int64_t joined_;
  TowerNorm norm_;
  std::optional<TowerMlp> mlp_;  // one of these two
  std::optional<Linear> matrix_;
};

// The first half of a head's pairs turns with the row, and the second with the column, at the same frequencies.
std::vector<float> VisionTower::Rotation::frequencies_of(const VisionSpec& spec) {
  const std::vector<float> half = plain_rotary(spec.theta, spec.head_dim() / 2).inverse_frequencies;
  std::vector<float> both = half;
  both.insert(both.end(), half.begin(), half.end());
  return both;
}

std::vector<int32_t> VisionTower::Rotation::axes_of(const VisionSpec& spec) {
  std::vector<int32_t> axes(spec.head_dim() / 4, 0);
  axes.resize(spec.head_dim() / 2, 1);
  return axes;
}

VisionTower::VisionTower(Builder& builder, const VisionSpec& spec, int text_width, Rotation rotation)
    : spec_(spec),
      rotation_(std::move(rotation)),
      // It is a sum over frames, which 16 bits would round.
      patch_embd_({builder, "v", 0, 0}, {{"patch_embd", spec.hidden_size}},
                  int64_t{Image::kChannels} * spec.patch * spec.patch, {.bias = true, .exact = true}),
      position_embd_(builder.vector({kPositionTableName, int64_t{spec.table_side} * spec.table_side * spec.hidden_size})
                         .reshape({spec.table_side, spec.table_side, spec.hidden_size})) {
  for (int layer = 0; layer < spec.layers; ++layer)
    layers_.emplace_back(BlockSite{builder, format("v.blk.{}", layer), spec.hidden_size, spec.eps}, spec);
  projectors_.emplace_back(builder, spec, text_width);
  for (const int layer : spec.deepstack)
    projectors_.emplace_back(BlockSite{builder, format("v.deepstack.{}", layer), 0, spec.eps}, spec, text_width);
}

VisionTower::~VisionTower() = default;

Tensor VisionTower::embed(const Step& step, const Image& image, const Tensor& places) const {
  Tensor x = step.workspace.take(DType::kFloat32, {places.size(0), spec_.hidden_size});
  const Workspace::Scope scope(step.workspace);
  const Tensor pixels = step.workspace.take(DType::kUInt8, {image.height, image.width, Image::kChannels});
  pixels.upload(image.pixels.data());
  PixelNorm norm{};
  for (int channel = 0; channel < Image::kChannels; ++channel) {
    norm.scale[channel] = 1 / (255 * spec_.deviation[channel]);
    norm.shift[channel] = -spec_.mean[channel] / spec_.deviation[channel];
  }
  const Tensor patches = step.workspace.take(DType::kFloat32, {x.size(0), pixels.count() / x.size(0)});
  ops::cut_patches(patches, pixels, places, spec_.patch, norm);
  ops::interpolate_positions(x, position_embd_, places, image.height / spec_.patch, image.width / spec_.patch);
  x += patch_embd_(step, {patches});
  return x;
}

void VisionTower::encode(Workspace& workspace, std::span<const Tensor> out, const Image& image) const {
  const DebugHooks no_hooks;
  const Step step{workspace, {}, {}, no_hooks};
  const Workspace::Scope scope(workspace);
  const int rows = image.height / spec_.patch;
  const int columns = image.width / spec_.patch;
  const std::array<int32_t, 2> starts = {0, rows * columns};
  const ops::FlatBatch batch{starts, workspace.take(DType::kInt32, {2})};
  batch.device_starts.upload(starts.data());
  const Tensor places = workspace.take(DType::kInt32, {starts[1], 2});
  places.upload(places_of_patches(rows, columns, spec_.merge).data());
  Tensor angles;
  if (spec_.theta > 0) {
    angles = workspace.take(DType::kFloat32, {starts[1], spec_.head_dim()});
    ops::axial_angles(angles, places, rotation_.axes, rotation_.inverse_frequencies, 1);
  }

  const Tensor x = embed(step, image, places);
  for (int index = 0; index < spec_.layers; ++index) {
    layers_[index].forward(step, x, angles, batch);
    if (const auto found = std::ranges::find(spec_.deepstack, index); found != spec_.deepstack.end()) {
      const auto plane = 1 + (found - spec_.deepstack.begin());
      projectors_[plane].project(step, out[plane], x);
    }
  }
  projectors_[0].project(step, out[0], x);
}

}  // namespace anywarp
