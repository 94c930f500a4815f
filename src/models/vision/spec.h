// What a vision tower is, and how pictures are made ready for it.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace anywarp {

// How the caller resizes a picture. The engine only reports this.
struct Resizing {
  enum Filter { kLanczos = 1, kBilinear = 2, kBicubic = 3 };  // Pillow's numbers, which processors' configs use

  Filter filter = kBicubic;

  // Without tiles, a picture is one image. It keeps its shape, and its area is brought between these.
  int64_t least_pixels = 0;
  int64_t most_pixels = 0;

  // With tiles, each image is a square of `tile` pixels. A picture is stretched to `longest_edge`. If it `splits`, it
  // is cut into tiles. The last tile always shows all of it.
  int tile = 0;
  int longest_edge = 0;
  bool splits = true;
};

// A vision transformer over square patches. Its projector makes one token of each merge x merge patches.
struct VisionSpec {
  int token_side() const { return patch * merge; }  // in pixels
  int head_dim() const { return hidden_size / heads; }

  int layers = 0;
  int hidden_size = 0;
  int heads = 0;
  int mlp_width = 0;
  bool exact_gelu = false;  // in the layers' MLPs; else the tanh form
  float eps = 1e-6F;
  int patch = 0;
  int merge = 0;
  int frames = 0;      // if it is made for videos too: that a patch spans. A picture fills them all
  int table_side = 0;  // of the learned positions, which are stretched over the image
  double theta = 0;    // if set, queries and keys are rotated by row and by column
  bool fused_qkv = false;
  bool mlp_projector = false;  // else it is one matrix

  // The results of these layers are projected too, and added to the text model's stream after its first layers.
  std::vector<int> deepstack;

  // If set, the text model's positions have three axes: time, row and column. Rotary pairs take the axes in turn,
  // until rows and columns have had so many pairs each.
  std::array<int, 3> sections{};
  bool has_axes() const { return sections[1] + sections[2] > 0; }

  std::array<float, 3> mean{0.5F, 0.5F, 0.5F};  // of each channel, whose values go from 0 to 1
  std::array<float, 3> deviation{0.5F, 0.5F, 0.5F};
  int32_t image_token = 0;  // holds an image's place in a prompt
  Resizing resizing;
};

}  // namespace anywarp
