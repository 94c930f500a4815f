#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

namespace anywarp {

// The start of a sequence, up to the end of a page: a node in the tree of all such starts. Equal starts are one object,
// so its address is its name. It lives for as long as a sequence, a cached page or a longer prefix holds it.
//
// A key covers all that shaped a page: the root's children are keyed by the caller's salt, and the others by a page's
// tokens. Keys are compared exactly, never by a hash: a collision would hand one user another's context.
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

  // The longer prefix with that key. find() gives null if nothing holds one, and extend() makes it.
  Ptr find(std::string_view key) const;
  Ptr extend(std::string_view key);

 private:
  using Children = std::map<std::string, Prefix*, std::less<>>;

  Ptr parent_;
  Children::iterator place_;  // among the parent's
  Children children_;
};

}  // namespace anywarp
