#include "engine/watcher.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "core/error.h"
#include "core/system.h"

namespace anywarp {

Watcher::Watcher() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor_ < 0)
    throw Error(Status::kOutOfMemory, "Cannot open an event descriptor: {}. Raise the limit with `ulimit -n`.",
                system_message(errno));
}

Watcher::~Watcher() { close(descriptor_); }

void Watcher::notify(uint64_t tag) {
  const std::lock_guard lock(mutex_);
  if (tags_.empty()) eventfd_write(descriptor_, 1);
  tags_.insert(tag);
}

size_t Watcher::take(std::span<uint64_t> tags) {
  const std::lock_guard lock(mutex_);
  size_t count = 0;
  for (; count < tags.size() && !tags_.empty(); ++count) tags[count] = tags_.extract(tags_.begin()).value();
  if (eventfd_t ignored = 0; tags_.empty()) eventfd_read(descriptor_, &ignored);
  return count;
}

}  // namespace anywarp
