#include "runtime/cache_store.h"

namespace anywarp {

int64_t CacheSizes::bytes(const Limits& limits) const {
  int64_t total = states_bytes(limits);
  for (size_t group = 0; group < page_bytes.size(); ++group) total += page_bytes[group] * limits.groups[group].pages;
  return total;
}

CacheHandle CacheStore::declare(const CacheSpec& spec, Device& device) {
  int group = 0;
  if (spec.kind == CacheSpec::kPages) {
    group = static_cast<int>(std::ranges::find(windows_, spec.window) - windows_.begin());
    if (group == std::ssize(windows_)) windows_.push_back(spec.window);
  }
  declared_.push_back({spec, &device, group});
  tensors_.push_back(Tensor::append_to(std::make_shared<Storage>(device), spec.dtype, {1, spec.width}));
  return {static_cast<int>(declared_.size()) - 1, group};
}

std::vector<PageGroupSize> CacheStore::groups() const {
  std::vector<PageGroupSize> groups(std::max<size_t>(windows_.size(), 1), {.window = 1});
  for (size_t group = 0; group < windows_.size(); ++group) groups[group].window = windows_[group];
  return groups;
}

CacheSizes CacheStore::sizes_on(const Device* device) const {
  CacheSizes sizes{std::vector<int64_t>(groups().size())};
  for (const auto& [spec, home, group] : declared_) {
    if (home == device)
      (spec.kind == CacheSpec::kPages ? sizes.page_bytes[group] : sizes.state_bytes) +=
          spec.width * size_of(spec.dtype);
  }
  return sizes;
}

bool CacheStore::has_states() const {
  return std::ranges::any_of(declared_, [](const Declared& cache) { return cache.spec.kind == CacheSpec::kState; });
}

void CacheStore::allocate(const Limits& limits) {
  std::map<Device*, std::shared_ptr<Storage>> storages;
  tensors_.clear();
  for (const auto& [spec, device, group] : declared_) {
    std::shared_ptr<Storage>& storage = storages[device];
    if (!storage) storage = std::make_shared<Storage>(*device);
    const int rows = spec.kind == CacheSpec::kPages ? limits.groups[group].pages : limits.sequences + limits.snapshots;
    tensors_.push_back(Tensor::append_to(storage, spec.dtype, {rows, spec.width}));
  }
  for (const auto& [device, storage] : storages) storage->allocate();
}

}  // namespace anywarp
