#include "device/gpu/kernel_cache.h"

#include <mutex>
#include <set>

#include "core/log.h"
#include "device/gpu/private_files.h"

namespace anywarp {
namespace {

// FNV-1a. It only names files and notices damage: an entry holds its whole key, so a collision is just a miss.
std::string digest(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  std::string hex(16, '0');
  for (char& digit : hex) {
    digit = "0123456789abcdef"[hash >> 60];
    hash <<= 4;
  }
  return hex;
}

constexpr size_t kDigestLength = 16;

fs::path cache_folder() {
  if (const auto chosen = environment("ANYWARP_CACHE_DIR")) return fs::absolute(*chosen) / "kernels";
  if (const auto caches = environment("XDG_CACHE_HOME")) return fs::absolute(*caches) / "anywarp/kernels";
  if (const auto home = environment("HOME")) return fs::absolute(*home) / ".cache/anywarp/kernels";
  return {};
}

void warn_once(const std::string& message) {
  static std::mutex mutex;
  static auto* const given = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  if (given->insert(message).second) write_log(LogLevel::kWarning, message);
}

}  // namespace

KernelCache::KernelCache() : folder_(cache_folder()) {}

fs::path KernelCache::path_of(const std::string& key) const {
  if (folder_.empty()) return {};
  const std::string exposure = make_private_folder(folder_);
  if (exposure.empty()) return folder_ / digest(key);
  warn_once(
      format("The kernel cache is not used, because {}. Every start compiles the kernels again. Make it yours alone "
             "(chown, chmod go-w), or set ANYWARP_CACHE_DIR to a folder of your own.",
             exposure));
  return {};
}

// An entry is the key, the binary's digest, and the binary.
std::optional<std::string> KernelCache::find(const std::string& key) const {
  const std::optional<std::string> entry = read_private_file(path_of(key));
  if (!entry || !entry->starts_with(key) || entry->size() <= key.size() + kDigestLength) return std::nullopt;
  std::string binary = entry->substr(key.size() + kDigestLength);
  if (entry->compare(key.size(), kDigestLength, digest(binary)) != 0) return std::nullopt;
  return binary;
}

void KernelCache::store(const std::string& key, const std::string& binary) const {
  const fs::path path = path_of(key);
  if (path.empty() ? !folder_.empty() : write_private_file(path, key + digest(binary) + binary)) return;
  warn_once(
      format("Cannot write compiled kernels to {}, so every start compiles them again. Set ANYWARP_CACHE_DIR to a "
             "writable folder.",
             folder_.empty() ? "a home folder" : folder_.string()));
}

}  // namespace anywarp
