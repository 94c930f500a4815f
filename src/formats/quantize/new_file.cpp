#include "formats/quantize/new_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "core/error.h"

namespace anywarp {
namespace {

constexpr mode_t kFileMode = 0666;  // less the umask

}  // namespace

NewFile::NewFile(fs::path path, bool unnamed) : path_(std::move(path)) {
  require(path_.has_filename(), "'{}' is not the name of a file. Give one, such as model.gguf.", path_.string());
  if (struct stat status{}; lstat(path_.c_str(), &status) == 0) fail(EEXIST);
  if (errno != ENOENT) fail(errno);
  const fs::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
  if (unnamed && access("/proc/self/fd", X_OK) == 0)
    descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kFileMode);
  if (descriptor_ >= 0) return;
  hidden_ = folder / format(".anywarp-{}.partial", std::random_device()());
  descriptor_ = open(hidden_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kFileMode);
  if (descriptor_ < 0) fail(errno);
}

NewFile::~NewFile() {
  close(descriptor_);
  if (!hidden_.empty()) unlink(hidden_.c_str());
}

void NewFile::reserve(int64_t bytes) {
  // Some network file systems report no size at all.
  if (struct statvfs disk{}; fstatvfs(descriptor_, &disk) == 0 && disk.f_blocks > 0) {
    if (const uint64_t room = uint64_t{disk.f_bavail} * disk.f_frsize; room < static_cast<uint64_t>(bytes))
      throw Error(Status::kOutOfMemory, "{} needs {}, but its disk has {} free. Make room, or write to another disk.",
                  path_.string(), Bytes(bytes), Bytes(room));
  }
  if (fallocate(descriptor_, 0, 0, bytes) == 0) return;
  if (errno == ENOSPC || errno == EDQUOT || ftruncate(descriptor_, bytes) != 0) fail(errno);
}

void NewFile::write(int64_t offset, const void* data, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t written = pwrite(descriptor_, static_cast<const char*>(data) + done, bytes - done, offset + done);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) fail(written < 0 ? errno : ENOSPC);
    done += written;
  }
}

fs::path NewFile::readable_path() const {
  return hidden_.empty() ? fs::path(format("/proc/self/fd/{}", descriptor_)) : hidden_;
}

void NewFile::publish() {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail(errno);  // a network disk may tell only now that it is full
  if (hidden_.empty()) {
    const fs::path self = readable_path();
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path_.c_str(), AT_SYMLINK_FOLLOW) != 0) fail(errno);
  } else if (!rename_without_replacing()) {
    fail(errno);
  }
}

// NFS has links but not RENAME_NOREPLACE, FAT has it the other way round, and some FUSE file systems have neither.
bool NewFile::rename_without_replacing() const {
  if (renameat2(AT_FDCWD, hidden_.c_str(), AT_FDCWD, path_.c_str(), RENAME_NOREPLACE) == 0) return true;
  if (link(hidden_.c_str(), path_.c_str()) == 0) return true;
  const int claim = open(path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kFileMode);
  if (claim < 0) return false;
  close(claim);
  if (rename(hidden_.c_str(), path_.c_str()) == 0) return true;
  const int code = errno;
  unlink(path_.c_str());
  fail(code);
}

void NewFile::fail(int code) const {
  require(code != EEXIST, "{} exists already. Remove it, or choose another name.", path_.string());
  if (code == ENOSPC || code == EDQUOT || code == EFBIG)
    throw Error(Status::kOutOfMemory, "Cannot write {}: {}. Make room, or write to another disk.", path_.string(),
                system_message(code));
  throw Error(Status::kInvalidArgument, "Cannot write {}: {}. Choose a folder that exists and that you may write to.",
              path_.string(), system_message(code));
}

}  // namespace anywarp
