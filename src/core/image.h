#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace anywarp {

// One input of a vision tower: a whole picture, or one tile of it. It has been resized already.
struct Image {
  static constexpr int kChannels = 3;

  int width = 0;
  int height = 0;
  std::vector<uint8_t> pixels;  // [height, width, kChannels]: red, green, blue
  std::string key;              // images with equal keys are equal, and may share whatever was computed from them
};

}  // namespace anywarp
