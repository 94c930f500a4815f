#include "arrays/array_device.h"

#include <algorithm>

#include "arrays/float64.h"
#include "core/log.h"
#include "device/discovery.h"
#include "ops/dispatch.h"

namespace anywarp::arrays {
namespace {

// The host never reports that it is full, so its cache is bounded instead.
constexpr int64_t kHostCacheBytes = 512 << 20;

thread_local ArrayDevice* device_in_turn = nullptr;
thread_local std::map<const ArrayDevice*, Stream*> current_streams;

// Sixteen sizes to each doubling, so that a block wastes at most a sixteenth.
int64_t block_size(int64_t bytes) {
  return round_up(bytes, std::max(Storage::kAlignment, static_cast<int64_t>(std::bit_floor<uint64_t>(bytes) / 16)));
}

}  // namespace

ArrayDevice& ArrayDevice::open(const std::string& name) {
  static std::mutex mutex;
  static auto* const opened = new std::map<std::string, ArrayDevice*>;  // arrays may be freed as the process exits
  const std::lock_guard lock(mutex);
  if (const auto found = opened->find(name); found != opened->end()) return *found->second;
  std::unique_ptr<Device> device = open_device(name).device;
  const std::string id = device->id();
  if (!opened->contains(id)) opened->emplace(id, new ArrayDevice(std::move(device)));
  return *((*opened)[name] = opened->at(id));
}

// Early launch would need every kernel's consent, also that of users' kernels.
ArrayDevice::ArrayDevice(std::unique_ptr<Device> device)
    : device_(std::move(device)), marker_(device_->make_timed_event()), streams_{{.device = this}} {
  if (GpuDevice* gpu = ops::gpu_of(*device_)) gpu->forgo_early_launch();
}

ArrayDevice::Turn::Turn(ArrayDevice& device, Stream* stream) : lock_(device.turn_mutex_), outer_(device_in_turn) {
  const std::lock_guard lock(device.books_mutex_);
  device.active_ = &device.checked(stream);
  device.active_->last_turn = ++device.turn_;
  device.device_->use_stream(device.active_->handle);
  device_in_turn = &device;
}

ArrayDevice::Turn::~Turn() { device_in_turn = outer_; }

ArrayDevice& ArrayDevice::in_turn() { return *device_in_turn; }

Stream& ArrayDevice::checked(Stream* stream) {
  if (stream == nullptr) return streams_.front();
  require(stream->device == this, "The stream is of {}, but the work is for {}.", stream->device->device().id(),
          device_->id());
  return *stream;
}

Stream* ArrayDevice::current_stream() const {
  const auto found = current_streams.find(this);
  return found == current_streams.end() ? nullptr : found->second;
}

void ArrayDevice::set_current_stream(Stream* stream) { current_streams[this] = stream ? &checked(stream) : nullptr; }

Stream* ArrayDevice::make_stream() {
  const std::scoped_lock lock(turn_mutex_, books_mutex_);
  const auto spare = std::ranges::find_if(streams_, &Stream::freed);
  if (spare == streams_.end()) return &streams_.emplace_back(Stream{.device = this, .handle = device_->make_stream()});
  spare->freed = false;
  return &*spare;
}

void ArrayDevice::free_stream(Stream* stream) {
  if (current_stream() == stream) set_current_stream(nullptr);
  const std::lock_guard lock(books_mutex_);
  stream->freed = true;
}

std::vector<Stream*> ArrayDevice::used_since(int64_t turn, const Stream* except) {
  const std::lock_guard lock(books_mutex_);
  std::vector<Stream*> used;
  for (Stream& stream : streams_) {
    if (&stream != except && stream.last_turn > turn) used.push_back(&stream);
  }
  return used;
}

void ArrayDevice::synchronize() {
  const std::lock_guard lock(turn_mutex_);
  for (const Stream* stream : used_since(-1, nullptr)) {
    device_->use_stream(stream->handle);
    device_->synchronize();
  }
}

void ArrayDevice::order(void* earlier, void* later) {
  if (earlier == later) return;
  device_->use_stream(earlier);
  marker_->record();
  device_->use_stream(later);
  marker_->hold_queue();
  device_->use_stream(active_->handle);
}

void ArrayDevice::precede(Stream* stream, void* handle) {
  const Turn turn(*this, stream);
  order(active_->handle, handle);
  const std::lock_guard lock(books_mutex_);
  if (handle == nullptr) streams_.front().last_turn = turn_;
  has_foreign_streams_ = has_foreign_streams_ || (handle != nullptr && handle != active_->handle);
}

void ArrayDevice::follow(Stream* stream, void* handle) {
  const Turn turn(*this, stream);
  order(handle, active_->handle);
  const std::lock_guard lock(books_mutex_);
  has_foreign_streams_ = has_foreign_streams_ || (handle != nullptr && handle != active_->handle);
}

void ArrayDevice::lend(void* data) {
  const std::lock_guard lock(books_mutex_);
  if (device_->is_gpu() && data != nullptr) lent_.insert(data);
}

std::shared_ptr<std::byte> ArrayDevice::borrow(std::byte* data, std::function<void()> give_back) {
  const std::lock_guard lock(books_mutex_);
  return {data, [this, since = turn_, give_back = std::move(give_back)](std::byte* dropped) {
            std::unique_lock books(books_mutex_);
            lent_.erase(dropped);
            // If the owner works on the default stream too, the order of that stream is enough.
            const Stream* shared = has_foreign_streams_ ? nullptr : &streams_.front();
            books.unlock();
            try {
              for (Stream* stream : used_since(since, shared)) {
                const Turn turn(*this, stream);
                device_->synchronize();
              }
            } catch (...) {
              log(LogLevel::kWarning, "{}", Error::current().what());
            }
            give_back();
          }};
}

// A block serves only the stream that allocated it, where order makes that safe. Any other stream that has had a turn
// during the block's life may have used it too, and is waited for before the block is used again.
std::shared_ptr<std::byte> ArrayDevice::allocate(int64_t bytes) {
  if (bytes == 0) return {};
  release_retired();
  const Shelf shelf(active_, block_size(bytes));
  std::byte* data = reuse(shelf);
  if (data == nullptr) data = allocate_fresh(shelf.second);
  const std::lock_guard lock(books_mutex_);
  usage_.used += shelf.second;
  return {data, [this, shelf, since = turn_](std::byte* dropped) {
            Block block{dropped, used_since(since, shelf.first)};
            const std::lock_guard books(books_mutex_);
            usage_.used -= shelf.second;
            if (!device_->is_gpu() && usage_.cached + shelf.second > kHostCacheBytes)
              return device_->release(dropped, shelf.second);
            usage_.cached += shelf.second;
            if (lent_.erase(dropped) > 0 && has_foreign_streams_) {
              retired_.emplace_back(dropped, shelf.second);
            } else {
              cache_[shelf].push_back(std::move(block));
            }
          }};
}

// Before a driver frees memory, it waits for every stream of the card.
void ArrayDevice::release_retired() {
  std::unique_lock lock(books_mutex_);
  const auto blocks = std::exchange(retired_, {});
  for (const auto& [data, bytes] : blocks) usage_.cached -= bytes;
  lock.unlock();
  for (const auto& [data, bytes] : blocks) device_->release(data, bytes);
}

std::byte* ArrayDevice::reuse(const Shelf& shelf) {
  std::unique_lock lock(books_mutex_);
  const auto found = cache_.find(shelf);
  if (found == cache_.end() || found->second.empty()) return nullptr;
  const Block block = std::move(found->second.back());
  found->second.pop_back();
  usage_.cached -= shelf.second;
  lock.unlock();
  for (const Stream* user : block.users) order(user->handle, active_->handle);
  return block.data;
}

std::byte* ArrayDevice::allocate_fresh(int64_t bytes) {
  if (!device_->is_gpu() && usage().cached + bytes > kHostCacheBytes) empty_cache();
  // The host would promise any amount, and end the process when it is touched.
  const bool hopeless = !device_->is_gpu() && bytes > kHostCacheBytes && bytes > device_->memory().total;
  for (int attempt = 0; attempt < 2 && !hopeless; ++attempt) {
    try {
      return static_cast<std::byte*>(device_->allocate(bytes));
    } catch (const Error& error) {
      if (error.status() != Status::kOutOfMemory) throw;
      empty_cache();
    }
  }
  throw Error(Status::kOutOfMemory,
              "{} has no room for an array of {}. Arrays hold {} there, and {} are free. Drop some, or work in pieces.",
              device_->id(), Bytes(bytes), Bytes(usage().used), Bytes(device_->memory().available));
}

void ArrayDevice::empty_cache() {
  release_retired();
  std::unique_lock lock(books_mutex_);
  const auto shelves = std::exchange(cache_, {});
  for (const auto& [shelf, blocks] : shelves) usage_.cached -= shelf.second * std::ssize(blocks);
  lock.unlock();
  for (const Stream* stream : used_since(0, active_)) order(stream->handle, active_->handle);
  for (const auto& [shelf, blocks] : shelves) {
    for (const Block& block : blocks) device_->release(block.data, shelf.second);
  }
}

ArrayDevice::Usage ArrayDevice::usage() {
  const std::lock_guard lock(books_mutex_);
  return usage_;
}

bool ArrayDevice::has_float64() {
  if (has_float64_) return *has_float64_;
  has_float64_ = true;  // so that the proof itself may use it
  try {
    return has_float64_.emplace(!device_->is_gpu() || proves_float64());
  } catch (...) {
    has_float64_.reset();
    throw;
  }
}

int64_t checked_count(const Shape& shape) {
  constexpr int64_t kMostElements = int64_t{1} << 56;
  int64_t count = 1;
  for (const int64_t size : shape) {
    require(size >= 0, "The shape {} has a negative size.", shape);
    require(size <= kMostElements / count, "The shape {} has more elements than any memory holds.", shape);
    count *= std::max<int64_t>(size, 1);
  }
  return shape.count();
}

Tensor empty(DType dtype, const Shape& shape) {
  ArrayDevice& owner = ArrayDevice::in_turn();
  const int64_t bytes = checked_count(shape) * size_of(dtype);
  return {std::make_shared<Storage>(owner.device(), owner.allocate(bytes), bytes), 0, dtype, shape};
}

}  // namespace anywarp::arrays
