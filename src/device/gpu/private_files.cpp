#include "device/gpu/private_files.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <deque>
#include <random>
#include <vector>

#include "core/error.h"

namespace anywarp {
namespace {

// Inside a user namespace the administrator has another number, but still owns "/".
bool is_trusted(uid_t owner) {
  struct stat root {};
  return owner == geteuid() || owner == 0 || (stat("/", &root) == 0 && owner == root.st_uid);
}

// Many systems give each user a group of the same name, and a umask that lets it write. Group 0 never counts: some
// container platforms put every user in it.
bool is_own_group(gid_t id) {
  std::vector<char> user_text(16 << 10);
  std::vector<char> group_text(16 << 10);
  passwd user{};
  group entry{};
  passwd* has_user = nullptr;
  group* has_group = nullptr;
  getpwuid_r(geteuid(), &user, user_text.data(), user_text.size(), &has_user);
  getgrgid_r(id, &entry, group_text.data(), group_text.size(), &has_group);
  if (id == 0 || has_user == nullptr || has_group == nullptr) return false;
  const std::string_view name = user.pw_name;
  for (char** member = entry.gr_mem; *member != nullptr; ++member) {
    if (name != *member) return false;
  }
  return id == user.pw_gid && name == entry.gr_name;
}

// With an access list, the group's bit stands for every user and group that the list names.
bool others_may_write(const fs::path& path, const struct stat& status) {
  if ((status.st_mode & S_IWOTH) != 0) return true;
  if ((status.st_mode & S_IWGRP) == 0) return false;
  return !is_own_group(status.st_gid) || lgetxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0;
}

// In a sticky folder, such as /tmp, others may add entries, but not replace ours. That is enough for a parent.
enum class Purpose { kStore, kParent };

std::string exposure(const fs::path& folder, Purpose purpose) {
  constexpr int kMaxLinks = 40;
  std::deque<fs::path> ahead(folder.begin(), folder.end());
  fs::path reached;
  for (int links = 0; !ahead.empty();) {
    const fs::path path = (reached / ahead.front()).lexically_normal();  // right, as `reached` holds no link
    ahead.pop_front();
    struct stat status {};
    if (purpose == Purpose::kStore) mkdir(path.c_str(), 0755);
    if (lstat(path.c_str(), &status) != 0) return {};
    if (!is_trusted(status.st_uid)) return format("{} belongs to another user", path.string());
    if (S_ISLNK(status.st_mode)) {
      if (++links > kMaxLinks) return format("{} is a loop of links", path.string());
      std::error_code ignored;
      const fs::path destination = fs::read_symlink(path, ignored);
      ahead.insert(ahead.begin(), destination.begin(), destination.end());
      continue;
    }
    const bool shielded = (status.st_mode & S_ISVTX) != 0 && (purpose == Purpose::kParent || !ahead.empty());
    if (S_ISDIR(status.st_mode) && !shielded && others_may_write(path, status))
      return format("other users may write to {}", path.string());
    reached = path;
  }
  return {};
}

fs::path temporary_parent() {
  fs::path chosen = fs::absolute(environment("TMPDIR").value_or("/tmp"));
  const std::string reason = exposure(chosen, Purpose::kParent);
  if (reason.empty()) return chosen;
  for (const std::string& other : {std::string("/tmp"), std::string("/var/tmp"), environment("HOME").value_or("/")}) {
    if (access(other.c_str(), W_OK) == 0 && exposure(fs::absolute(other), Purpose::kParent).empty())
      return fs::absolute(other);
  }
  throw Error(Status::kDevice, "Cannot compile kernels safely: {}. Set TMPDIR to a folder that only you may write to.",
              reason);
}

}  // namespace

std::string make_private_folder(const fs::path& folder) { return exposure(fs::absolute(folder), Purpose::kStore); }

std::optional<std::string> read_private_file(const fs::path& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || !is_trusted(status.st_uid) ||
      others_may_write(path, status))
    return std::nullopt;
  return read_file(path);
}

bool write_private_file(const fs::path& path, std::string_view content) {
  const std::string draft = format("{}.{}.tmp", path.string(), std::random_device()());
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
  if (file < 0) return false;
  const bool whole = write(file, content.data(), content.size()) == std::ssize(content);
  if (close(file) == 0 && whole && rename(draft.c_str(), path.c_str()) == 0) return true;
  unlink(draft.c_str());
  return false;
}

PrivateFolder::PrivateFolder() {
  const fs::path parent = temporary_parent();
  std::string name = parent / "anywarp-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw Error(Status::kDevice, "Cannot make a temporary folder in {}: {}. Set TMPDIR to a writable folder.",
                parent.string(), system_message(errno));
  path_ = name;
}

PrivateFolder::~PrivateFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace anywarp
