#include "formats/packed/strip_cache.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

namespace anywarp::packed {

class StripCache::Strip {
 public:
  Strip(const IndexedTensor& of, int64_t first)
      : tensor(of),
        start(first),
        width(std::min(kStripBytes, line_bytes() - first)),
        unclaimed(width),
        data_(std::make_unique_for_overwrite<uint8_t[]>(bytes())) {}

  int64_t lines() const { return tensor.shape[0]; }
  int64_t bytes() const { return lines() * width; }

  // [lines, width]. Threads that arrive together share the reading, then wait for each other's bands.
  const uint8_t* data() {
    for (int64_t band = next_band_++; band < kBands; band = next_band_++) load(band);
    for (int64_t band = 0; band < kBands; ++band) load(band);
    return data_.get();
  }

  const IndexedTensor& tensor;
  const int64_t start;
  const int64_t width;
  int64_t unclaimed;  // of `width`; guarded by the cache's mutex

 private:
  static constexpr int64_t kBands = 16;

  struct Band {
    std::mutex mutex;
    bool loaded = false;
  };

  int64_t line_bytes() const { return tensor.bytes / lines(); }

  void load(int64_t band) {
    const std::scoped_lock lock(bands_[band].mutex);
    if (bands_[band].loaded) return;
    const int64_t first = lines() * band / kBands;
    const int64_t end = lines() * (band + 1) / kBands;
    const int64_t adjacent = width == line_bytes() ? end - first : 1;
    for (int64_t line = first; line < end; line += adjacent)
      tensor.file->read(tensor.offset + line * line_bytes() + start, adjacent * width, &data_[line * width]);
    bands_[band].loaded = true;
  }

  std::unique_ptr<uint8_t[]> data_;
  std::array<Band, kBands> bands_;
  std::atomic<int64_t> next_band_ = 0;
};

std::vector<uint8_t> StripCache::read(const IndexedTensor& tensor, int64_t first, int64_t count) {
  std::vector<uint8_t> out(tensor.shape[0] * count);
  for (int64_t at = first; at < first + count;) {
    const int64_t within = at % kStripBytes;
    const int64_t piece = std::min(kStripBytes - within, first + count - at);
    const std::shared_ptr<Strip> strip = claim(tensor, at - within, piece);
    const uint8_t* const data = strip->data() + within;
    for (int64_t line = 0; line < tensor.shape[0]; ++line)
      std::memcpy(&out[line * count + at - first], data + line * strip->width, piece);
    at += piece;
  }
  return out;
}

int64_t StripCache::bytes_held() const {
  const std::scoped_lock lock(mutex_);
  return bytes_held_;
}

std::shared_ptr<StripCache::Strip> StripCache::claim(const IndexedTensor& tensor, int64_t start, int64_t count) {
  const std::scoped_lock lock(mutex_);
  const auto held = std::ranges::find_if(
      strips_, [&](const auto& strip) { return &strip->tensor == &tensor && strip->start == start; });
  if (held == strips_.end()) {
    bytes_held_ += strips_.emplace_front(std::make_shared<Strip>(tensor, start))->bytes();
  } else {
    strips_.splice(strips_.begin(), strips_, held);
  }
  std::shared_ptr<Strip> strip = strips_.front();
  strip->unclaimed -= count;
  if (strip->unclaimed <= 0) {
    bytes_held_ -= strip->bytes();
    strips_.pop_front();
  }
  for (; bytes_held_ > most_bytes_ && strips_.size() > 1; strips_.pop_back()) bytes_held_ -= strips_.back()->bytes();
  return strip;
}

}  // namespace anywarp::packed
