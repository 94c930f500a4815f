#include "formats/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "core/error.h"

namespace anywarp {
namespace {

constexpr int64_t kMaxLfsPointerBytes = 1024;

}  // namespace

InputFile::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

// O_NONBLOCK, because opening a named pipe would otherwise wait for a writer.
InputFile::InputFile(const fs::path& path)
    : name_(path.string()), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  if (descriptor_.number < 0 || fstat(descriptor_.number, &status) != 0) {
    const int code = errno;
    if (code == EMFILE)
      throw Error(
          Status::kBadModel,
          "Cannot open {}: {}. All of a model's files stay open while it loads, so raise `ulimit -n` above their "
          "number.",
          name_, system_message(code));
    throw Error(Status::kBadModel, "Cannot open {}: {}. {}", name_, system_message(code),
                code == ENOENT ? "Download the model again." : "Check the file and its permissions.");
  }
  if (!S_ISREG(status.st_mode))
    throw Error(Status::kBadModel, "{} is not a regular file. Download the model again.", name_);
  size_ = status.st_size;
  if (size_ <= kMaxLfsPointerBytes && text(0, size_).starts_with("version https://git-lfs"))
    throw Error(Status::kBadModel,
                "{} is a Git LFS pointer, not the file itself. Run `git lfs install && git lfs pull` in its folder.",
                name_);
}

void InputFile::read(int64_t offset, int64_t bytes, void* out) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t got = pread(descriptor_.number, static_cast<char*>(out) + done, bytes - done, offset + done);
    if (got == 0)
      throw Error(Status::kBadModel, "{} was truncated while it was being read. Load it again once it is complete.",
                  name_);
    if (got < 0 && errno != EINTR)
      throw Error(Status::kBadModel, "Cannot read {}: {}. Check the disk that holds it.", name_, system_message(errno));
    if (got > 0) done += got;
  }
}

std::string InputFile::text(int64_t offset, int64_t bytes) const {
  std::string content(bytes, '\0');
  read(offset, bytes, content.data());
  return content;
}

}  // namespace anywarp
