#include "engine/cache/prefix.h"

#include <utility>

namespace anywarp {

// Frees unused ancestors in a loop. Recursive destructors would overflow the stack for a long context.
Prefix::~Prefix() {
  Ptr parent = std::move(parent_);
  if (parent) parent->children_.erase(place_);
  while (parent && parent.use_count() == 1 && parent->parent_) {
    parent->parent_->children_.erase(parent->place_);
    parent = std::exchange(parent->parent_, nullptr);
  }
}

Prefix::Ptr Prefix::find(std::string_view key) const {
  const auto child = children_.find(key);
  return child == children_.end() ? nullptr : child->second->shared_from_this();
}

Prefix::Ptr Prefix::extend(std::string_view key) {
  if (Ptr known = find(key)) return known;
  auto child = std::make_shared<Prefix>();
  child->place_ = children_.emplace(key, child.get()).first;
  child->parent_ = shared_from_this();
  return child;
}

}  // namespace anywarp
