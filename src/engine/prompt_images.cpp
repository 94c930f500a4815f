#include "engine/prompt_images.h"

#include <algorithm>
#include <utility>

#include "core/error.h"

namespace anywarp {

void check_images(std::span<const int32_t> prompt, std::span<const ImageInput> images, const VisionSpec& spec,
                  int most_tokens) {
  const int side = spec.token_side();
  const int tile = spec.resizing.tile;
  size_t end = 0;
  for (int index = 0; const ImageInput& image : images) {
    const std::string name = format("Image {} of {} x {} pixels", index++, image.width, image.height);
    require(image.width > 0 && image.height > 0 && image.width % side == 0 && image.height % side == 0,
            "{} is not made of whole tokens. Resize it to multiples of {}.", name, side);
    require(tile == 0 || (image.width == tile && image.height == tile), "{} is not a tile. Resize it to {} x {}.", name,
            tile, tile);
    const int64_t tokens = int64_t{image.width / side} * (image.height / side);
    require(tokens <= most_tokens, "{} has {} tokens, and the limit is {}. Scale it down, or raise max_image_tokens.",
            name, tokens, most_tokens);
    require(image.position >= end, "{} starts at {}, before the end of the one before it. Give them in order.", name,
            image.position);
    require(image.position <= prompt.size() && std::cmp_less_equal(tokens, prompt.size() - image.position) &&
                std::ranges::count(prompt.subspan(image.position, tokens), spec.image_token) == tokens,
            "{} needs {} copies of token {} in the prompt, from position {} on.", name, tokens, spec.image_token,
            image.position);
    end = image.position + tokens;
  }
}

// The salt is in the key, or the time of an answer would tell whether another user has sent that image.
std::shared_ptr<const Image> ImagePool::get(const ImageInput& input, const std::string& cache_salt) {
  const std::lock_guard lock(mutex_);
  std::string key = input.digest.empty() ? format("#{}", ++nameless_)
                                         : format("{}x{} {}{}", input.width, input.height, input.digest, cache_salt);
  if (images_.size() > 2 * swept_size_) {
    std::erase_if(images_, [](const auto& entry) { return entry.second.expired(); });
    swept_size_ = images_.size();
  }
  std::weak_ptr<const Image>& known = images_[key];
  if (std::shared_ptr<const Image> image = known.lock()) return image;
  const uint8_t* const end = input.pixels + int64_t{input.width} * input.height * Image::kChannels;
  auto image = std::make_shared<const Image>(Image{input.width, input.height, {input.pixels, end}, std::move(key)});
  known = image;
  return image;
}

void PromptImages::describe(ops::BatchItem& item) const {
  const int start = item.cached;
  const int end = start + static_cast<int>(item.tokens.size());
  int shift = 0;
  int token = start;  // the next that needs its positions
  const auto add_text_until = [&](int last) {
    for (; token < last; ++token)
      item.axis_positions.insert(item.axis_positions.end(), ops::kPositionAxes, token + shift);
  };
  for (const Placed& one : placed) {
    if (one.first >= end) break;
    if (const int first = std::max(one.first, start); first < one.end()) {
      const int last = std::min(one.end(), end);
      item.images.push_back({first - start, last - first, first - one.first, one.image});
      if (!has_axes) continue;
      add_text_until(first);
      for (const int time = one.first + shift; token < last; ++token) {
        const int index = token - one.first;
        item.axis_positions.insert(item.axis_positions.end(),
                                   {time, time + index / one.columns, time + index % one.columns});
      }
    }
    if (has_axes) shift += std::max(one.rows, one.columns) - one.rows * one.columns;
  }
  if (item.axis_positions.empty()) {
    item.position_shift = shift;
  } else {
    add_text_until(end);
  }
}

std::map<int, std::string> PromptImages::page_marks() const {
  std::map<int, std::string> marks;
  for (const Placed& one : placed)
    marks[one.first / kPageTokens] += format("{} {} {}", one.first, one.image->key.size(), one.image->key);
  return marks;
}

}  // namespace anywarp
