#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

namespace anywarp {

// A node of the prefix tree: the tokens of a sequence up to a page boundary. Equal prefixes are one object, so the
// address identifies a prefix. It lives for as long as a sequence, a cached page or a longer prefix holds it.
//
// The key of a child of the root is the request's cache salt. The key of any other node is the tokens of one page, and
// the SHA-256 digests of the images that start in it. Keys are compared exactly, never by a weaker hash: a collision
// would give one user the context of another.
class Prefix : public std::enable_shared_from_this<Prefix> {
 public:
  using Ptr = std::shared_ptr<Prefix>;

  Prefix() = default;  // a root
  ~Prefix();
  Prefix(const Prefix&) = delete;
  Prefix& operator=(const Prefix&) = delete;

  static std::string_view key_of(std::span<const int32_t> tokens) {
    return {reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()};
  }

  // The child with that key. If there is none, find() returns null and extend() creates it.
  Ptr find(std::string_view key) const;
  Ptr extend(std::string_view key);

 private:
  using Children = std::map<std::string, Prefix*, std::less<>>;

  Ptr parent_;
  Children::iterator place_;  // in parent_->children_
  Children children_;
};

}  // namespace anywarp
