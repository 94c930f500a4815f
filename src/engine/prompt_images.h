// The images of a prompt: where their tokens lie, the positions that follow from that, and their part in prefix keys.
#pragma once

#include <map>
#include <mutex>
#include <span>

#include "core/image.h"
#include "models/vision/spec.h"
#include "ops/batch.h"

namespace anywarp {

// As aw_image describes it.
struct ImageInput {
  const uint8_t* pixels = nullptr;
  int width = 0;
  int height = 0;
  size_t position = 0;
  std::string_view digest;  // may be empty
};

// Throws unless the tower can take each, with at most `most_tokens`, and the prompt holds their places in that order.
void check_images(std::span<const int32_t> prompt, std::span<const ImageInput> images, const VisionSpec& spec,
                  int most_tokens);

// Requests that have the same image share one copy of its pixels. Any thread may call it.
class ImagePool {
 public:
  std::shared_ptr<const Image> get(const ImageInput& input, const std::string& cache_salt);

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const Image>> images_;  // by key
  size_t swept_size_ = 0;
  int64_t nameless_ = 0;
};

struct PromptImages {
  struct Placed {
    int end() const { return first + rows * columns; }

    int first = 0;  // its first token
    int rows = 0;
    int columns = 0;
    std::shared_ptr<const Image> image;
  };

  // Completes an item that has its tokens and `cached`.
  void describe(ops::BatchItem& item) const;

  // For each page in which images start: what tells it from other pages with the same tokens. The pages after it differ
  // through it, since a prefix is a chain.
  std::map<int, std::string> page_marks() const;

  std::vector<Placed> placed;  // in order
  // With axes, an image's tokens have one time, and the row and the column of their place. The text after it goes on
  // from the largest of those, so positions fall behind the count of tokens.
  bool has_axes = false;
};

}  // namespace anywarp
