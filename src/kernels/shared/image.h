// The arguments and the arithmetic of the image kernels, shared by the host and the GPU. Written in the GPU dialect.
#pragma once

#ifndef AW_DEVICE
#define AW_DEVICE inline
#endif

namespace anywarp {

// A channel's value is its byte * scale + shift.
struct PixelNorm {
  float scale[3];
  float shift[3];
};

struct PatchesArguments {
  float* out;
  const unsigned char* pixels;
  const int* places;
  int width;  // in pixels
  PixelNorm norm;

  // Element `index` of a patch, whose elements are ordered by channel, line and column.
  AW_DEVICE float element(int patch, int index, int side) const {
    const int channel = index / (side * side);
    const long long y = places[2LL * patch] * side + index / side % side;
    const int x = places[2LL * patch + 1] * side + index % side;
    const auto byte = static_cast<float>(pixels[(y * width + x) * 3 + channel]);
    // Constant indices keep the arguments out of a GPU's local memory.
    if (channel == 0) return byte * norm.scale[0] + norm.shift[0];
    return channel == 1 ? byte * norm.scale[1] + norm.shift[1] : byte * norm.scale[2] + norm.shift[2];
  }
};

// The two entries of a table of `side` that lie around `index` of `count`, where the ends of the two coincide.
struct LinearTaps {
  AW_DEVICE LinearTaps(int index, int count, int side) {
    const float at = static_cast<float>(index * (side - 1)) / static_cast<float>(count > 1 ? count - 1 : 1);
    low = static_cast<int>(at);
    high = low + 1 < side ? low + 1 : low;
    weight = at - static_cast<float>(low);
  }

  AW_DEVICE float mix(float at_low, float at_high) const { return at_low * (1 - weight) + at_high * weight; }

  int low;
  int high;
  float weight;  // of the high one
};

struct InterpolateArguments {
  float* out;
  const float* table;
  const int* places;
  int rows;  // of patches
  int columns;
  int side;  // of the table

  // Fills elements first, first + step, ... of a patch's row of `out`.
  AW_DEVICE void fill(int patch, int width, int first, int step) const {
    const LinearTaps down(places[2LL * patch], rows, side);
    const LinearTaps across(places[2LL * patch + 1], columns, side);
    const float* const upper = table + static_cast<long long>(down.low) * side * width;
    const float* const lower = table + static_cast<long long>(down.high) * side * width;
    const int left = across.low * width;
    const int right = across.high * width;
    for (int i = first; i < width; i += step)
      out[static_cast<long long>(patch) * width + i] =
          down.mix(across.mix(upper[left + i], upper[right + i]), across.mix(lower[left + i], lower[right + i]));
  }
};

struct AxialAnglesArguments {
  float* angles;
  const int* positions;
  const int* axes;
  const float* inverse_frequencies;
  int tokens;
  int axis_count;
  float magnitude;
};

}  // namespace anywarp
