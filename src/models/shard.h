// How a layer says that it may be split among ranks (tensor parallelism).
//
// A layer names an Axis, such as its attention heads, and gets a Split: the part of it that this rank holds. It sizes
// its tensors by that Split. With one rank, the part is the whole.
#pragma once

#include <optional>
#include <string_view>

#include "formats/slice.h"

namespace anywarp {

// Equal axes are divided alike in all layers.
struct Axis {
  enum Kind { kHeads, kWidth, kExperts, kVocabulary };

  // Each group of heads reads one key head. With `tiled`, consecutive heads belong to consecutive groups.
  static Axis heads(std::string_view subject, int64_t key_heads, int64_t heads, bool tiled = false) {
    return {kHeads, subject, key_heads, heads / key_heads, tiled};
  }
  static Axis width(std::string_view subject, int64_t columns, bool may_be_empty = false) {
    return {.kind = kWidth, .subject = subject, .groups = columns, .may_be_empty = may_be_empty};
  }
  static Axis experts(int64_t count, int64_t width) { return {kExperts, "experts", count, width}; }
  static Axis vocabulary(int64_t tokens) { return {kVocabulary, "tokens", tokens}; }

  auto operator<=>(const Axis&) const = default;

  Kind kind = kWidth;
  std::string_view subject;  // a literal, for messages
  int64_t groups = 1;        // key heads, columns, experts or tokens
  int64_t members = 1;       // heads of a group, or columns of an expert
  bool tiled = false;
  bool may_be_empty = false;  // a rank may hold none of it
};

// A rank has the same members of each group that it has.
struct Share {
  Run groups;
  Run members;
};

class Extent;

struct Split {
  int groups() const { return static_cast<int>(share.groups.count); }
  int heads() const { return static_cast<int>(share.groups.count * share.members.count); }

  // A side of a tensor that has `width` elements for each group, or for each head; or that is one group's members.
  Extent per_group(int64_t width = 1) const;
  Extent per_head(int64_t width = 1) const;
  Extent members() const;

  Axis axis;
  Share share;
};

// One side of a tensor: its length in the whole model, and the runs of it that a share holds.
class Extent {
 public:
  Extent(int64_t length) : whole_(length) {}  // every rank holds all of it

  // Two of one Split, end to end.
  Extent operator+(const Extent& next) const;

  int64_t whole() const { return whole_; }
  int64_t held() const { return split_ ? total_of(runs(split_->share)) : whole_; }
  const std::optional<Split>& split() const { return split_; }
  std::vector<Run> runs(const Share& share) const;
  bool is_like(const Extent& other) const { return whole_ == other.whole_ && sections_ == other.sections_; }

 private:
  friend struct Split;

  enum class Unit { kGroup, kHead, kMember };
  struct Section {
    Unit unit;
    int64_t width;
    int64_t start;
    bool operator==(const Section&) const = default;
  };

  Extent(const Split& split, Unit unit, int64_t width, int64_t units)
      : whole_(units * width), split_(split), sections_{{unit, width, 0}} {}

  int64_t whole_;
  std::optional<Split> split_;
  std::vector<Section> sections_;
};

}  // namespace anywarp
