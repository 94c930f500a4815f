#include "models/shard.h"

namespace anywarp {

Extent Split::per_group(int64_t width) const { return {*this, Extent::Unit::kGroup, width, axis.groups}; }
Extent Split::per_head(int64_t width) const { return {*this, Extent::Unit::kHead, width, axis.groups * axis.members}; }
Extent Split::members() const { return {*this, Extent::Unit::kMember, 1, axis.members}; }

Extent Extent::operator+(const Extent& next) const {
  Extent both = *this;
  for (const Section& section : next.sections_)
    both.sections_.push_back({section.unit, section.width, whole_ + section.start});
  both.whole_ += next.whole_;
  return both;
}

std::vector<Run> Extent::runs(const Share& share) const {
  if (!split_) return {{0, whole_}};
  const Axis& axis = split_->axis;
  std::vector<Run> runs;
  for (const auto& [unit, width, start] : sections_) {
    const auto add = [&, width = width, start = start](Run units) {
      const Run run{start + units.first * width, units.count * width};
      if (!runs.empty() && runs.back().first + runs.back().count == run.first) {
        runs.back().count += run.count;
      } else {
        runs.push_back(run);
      }
    };
    if (unit != Unit::kHead) {
      add(unit == Unit::kGroup ? share.groups : share.members);
      continue;
    }
    const Run outer = axis.tiled ? share.members : share.groups;
    const Run inner = axis.tiled ? share.groups : share.members;
    const int64_t pitch = axis.tiled ? axis.groups : axis.members;
    for (int64_t i = outer.first; i < outer.first + outer.count; ++i) add({i * pitch + inner.first, inner.count});
  }
  return runs;
}

}  // namespace anywarp
