#include "backing/image.h"

#include <cstring>

#include "core/format.h"

namespace stand_in {

constexpr std::string_view kMagic = "stand-in-image ";

// The label ends in a zero byte, so a caller that takes an image for a string loses the module.
std::string Image::bytes() const {
  return anywarp::format("{}{} {} {} {}", kMagic, vendor, architecture, stage, module.size()) + '\0' + module;
}

Image Image::parse(const char* start) {
  insist(std::strncmp(start, kMagic.data(), kMagic.size()) == 0, kNoBinary, "that is not a compiled image");
  std::istringstream label(start + kMagic.size());
  Image image;
  size_t size = 0;
  label >> image.vendor >> image.architecture >> image.stage >> size;
  image.module.assign(start + std::strlen(start) + 1, size);
  return image;
}

}  // namespace stand_in
