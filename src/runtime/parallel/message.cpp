#include "runtime/parallel/message.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/error.h"

namespace anywarp {
namespace {

// These structs are copied into the message bit for bit. An item's lists follow its header.
struct MessageHeader {
  int32_t kind;
  int32_t replayed;
  float seconds;
};

struct ItemHeader {
  int32_t tokens;
  int32_t cached;
  int32_t logit_rows;
  StateRows state;
  int32_t pages;
  int32_t drafts;
  int32_t draft_states;
  int32_t previous_row;
  int32_t position_shift;
  int32_t axis_positions;
  int32_t images;
};

struct ImageHeader {
  int32_t token;
  int32_t count;
};

template <class Header>
using WordsOf = std::array<int32_t, sizeof(Header) / sizeof(int32_t)>;

template <class Header>
void put(std::vector<int32_t>& words, const Header& header) {
  for (const int32_t word : std::bit_cast<WordsOf<Header>>(header)) words.push_back(word);
}

std::span<const int32_t> take(std::span<const int32_t>& words, size_t count) {
  if (count > words.size())
    throw Error(Status::kInternal, "Rank 0 sent a message that ends early. Run one version on all ranks.");
  const std::span<const int32_t> taken = words.first(count);
  words = words.subspan(count);
  return taken;
}

template <class Header>
Header take(std::span<const int32_t>& words) {
  WordsOf<Header> taken;
  std::ranges::copy(take(words, taken.size()), taken.begin());
  return std::bit_cast<Header>(taken);
}

}  // namespace

std::vector<int32_t> RankMessage::encode() const {
  std::vector<int32_t> words;
  put(words, MessageHeader{kind, replayed ? 1 : 0, seconds});
  for (const ops::BatchItem& item : items) {
    put(words, ItemHeader{static_cast<int32_t>(item.tokens.size()), item.cached, item.logit_rows, item.state,
                          static_cast<int32_t>(item.pages.size()), item.drafts,
                          static_cast<int32_t>(item.draft_states.size()), item.previous_row, item.position_shift,
                          static_cast<int32_t>(item.axis_positions.size()), static_cast<int32_t>(item.images.size())});
    words.insert(words.end(), item.pages.begin(), item.pages.end());
    words.insert(words.end(), item.draft_states.begin(), item.draft_states.end());
    words.insert(words.end(), item.axis_positions.begin(), item.axis_positions.end());
    for (const ops::ImageRun& run : item.images) put(words, ImageHeader{run.token, run.count});
  }
  return words;
}

RankMessage RankMessage::decode(std::span<const int32_t> words) {
  const auto header = take<MessageHeader>(words);
  RankMessage message{static_cast<Kind>(header.kind), header.replayed != 0, {}, header.seconds};
  while (!words.empty()) {
    const auto item = take<ItemHeader>(words);
    const std::span<const int32_t> pages = take(words, item.pages);
    const std::span<const int32_t> states = take(words, item.draft_states);
    const std::span<const int32_t> positions = take(words, item.axis_positions);
    message.items.push_back({.tokens = std::vector<int32_t>(item.tokens),
                             .cached = item.cached,
                             .pages = {pages.begin(), pages.end()},
                             .logit_rows = item.logit_rows,
                             .state = item.state,
                             .drafts = item.drafts,
                             .draft_states = {states.begin(), states.end()},
                             .previous_row = item.previous_row,
                             .axis_positions = {positions.begin(), positions.end()},
                             .position_shift = item.position_shift});
    for (int image = 0; image < item.images; ++image) {
      const auto run = take<ImageHeader>(words);
      message.items.back().images.push_back({run.token, run.count});
    }
  }
  return message;
}

}  // namespace anywarp
