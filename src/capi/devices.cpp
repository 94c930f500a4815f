// The devices, streams, events and memory of array.h.
#include <cstring>

#include "arrays/dlpack.h"
#include "arrays/map.h"
#include "arrays/views.h"
#include "capi/array_handles.h"
#include "device/discovery.h"
#include "device/vendors/vendors.h"

struct aw_event {
  anywarp::arrays::ArrayDevice& device;
  std::unique_ptr<anywarp::TimedEvent> event;
  bool recorded = false;
};

namespace anywarp {
namespace {

// What aw_memory_allocate has handed out.
struct Allocations {
  static Allocations& all() {
    static auto* const allocations = new Allocations;
    return *allocations;
  }

  std::mutex mutex;
  std::map<std::pair<const aw_device*, void*>, std::shared_ptr<std::byte>> blocks;
};

// Within a device a kernel copies, so that no vendor needs a call for it. It takes the widest elements that fit.
void copy_within(Device& device, void* to, const void* from, size_t bytes) {
  const size_t all = reinterpret_cast<size_t>(to) | reinterpret_cast<size_t>(from) | bytes | 8;
  const auto width = static_cast<int64_t>(all & -all);
  const Shape shape = {static_cast<int64_t>(bytes) / width};
  const DType dtype = arrays::signed_type(width);
  arrays::copy(arrays::view_of_memory(device, to, dtype, shape), arrays::view_of_memory(device, from, dtype, shape));
}

void await_event(aw_event* event) {
  const Turn turn(given(event, "event")->device);
  event->event->wait();
}

}  // namespace
}  // namespace anywarp

using namespace anywarp;

aw_status aw_device_open(const char* name, aw_device** device) {
  return guarded([&] { *given(device, "device") = handle_of(arrays::ArrayDevice::open(given(name, "name"))); });
}

aw_status aw_device_count(const char* kind, int32_t* count) {
  return guarded([&] {
    const std::string name = given(kind, "kind");
    const bool any = means_any_vendor(name);
    require(any || name == "cpu" || is_vendor(name),
            "There is no kind of device called '{}'. Use cpu, gpu or a vendor's name.", name);
    *given(count, "count") = name == "cpu" ? 1 : static_cast<int32_t>(take_inventory(any ? "" : name).cards.size());
  });
}

const char* aw_device_id(const aw_device* device) { return device_of(device).device().id().c_str(); }

aw_status aw_device_synchronize(aw_device* device) {
  return guarded([&] { device_of(device).synchronize(); });
}

aw_status aw_device_has_float64(aw_device* device, int32_t* has) {
  return guarded([&] {
    const Turn turn(device_of(device));
    *given(has, "has") = device_of(device).has_float64() ? 1 : 0;
  });
}

void aw_device_dlpack(const aw_device* device, int32_t* type, int32_t* index) {
  const arrays::DlpackDevice described = arrays::dlpack_device(device_of(device).device());
  *type = described.type;
  *index = described.index;
}

aw_status aw_stream_create(aw_device* device, aw_stream** stream) {
  return guarded([&] { *given(stream, "stream") = reinterpret_cast<aw_stream*>(device_of(device).make_stream()); });
}

void aw_stream_free(aw_stream* stream) {
  if (stream != nullptr) stream_of(stream)->device->free_stream(stream_of(stream));
}

aw_stream* aw_device_stream(aw_device* device) {
  return reinterpret_cast<aw_stream*>(device_of(device).current_stream());
}

aw_status aw_device_set_stream(aw_device* device, aw_stream* stream) {
  return guarded([&] { device_of(device).set_current_stream(stream_of(stream)); });
}

aw_status aw_stream_synchronize(aw_device* device, aw_stream* stream) {
  return guarded([&] {
    const Turn turn(device_of(device), stream_of(stream));
    device_of(device).device().synchronize();
  });
}

aw_status aw_stream_wait_event(aw_device* device, aw_stream* stream, aw_event* event) {
  return guarded([&] {
    if (&given(event, "event")->device != &device_of(device)) return await_event(event);
    const Turn turn(event->device, stream_of(stream));
    event->event->hold_queue();
  });
}

void* aw_stream_handle(const aw_stream* stream) {
  return stream == nullptr ? nullptr : reinterpret_cast<const arrays::Stream*>(stream)->handle;
}

aw_status aw_stream_precede(aw_device* device, aw_stream* stream, void* handle) {
  return guarded([&] { device_of(device).precede(stream_of(stream), handle); });
}

aw_status aw_stream_follow(aw_device* device, aw_stream* stream, void* handle) {
  return guarded([&] { device_of(device).follow(stream_of(stream), handle); });
}

aw_status aw_event_create(aw_device* device, aw_event** event) {
  return guarded([&] {
    const Turn turn(device_of(device));
    aw_event*& made = *given(event, "event");
    made = new aw_event{device_of(device), device_of(device).device().make_timed_event()};
  });
}

void aw_event_free(aw_event* event) { delete event; }

aw_status aw_event_record(aw_event* event, aw_stream* stream) {
  return guarded([&] {
    const Turn turn(given(event, "event")->device, stream_of(stream));
    event->event->record();
    event->recorded = true;
  });
}

aw_status aw_event_synchronize(aw_event* event) {
  return guarded([&] { await_event(event); });
}

aw_status aw_event_elapsed(aw_event* start, aw_event* end, double* milliseconds) {
  return guarded([&] {
    require(&given(start, "start")->device == &given(end, "end")->device, "The two events are of different devices.");
    const Turn turn(end->device);
    for (const aw_event* event : {start, end}) {
      require(event->recorded, "An event has no time before it is recorded.");
      event->event->wait();
    }
    *given(milliseconds, "milliseconds") = 1e3 * end->event->seconds_since(*start->event);
  });
}

aw_status aw_memory_allocate(aw_device* device, aw_memory_kind kind, size_t bytes, void** data) {
  return guarded([&] {
    *given(data, "data") = nullptr;
    require(kind == AW_MEMORY_DEVICE || kind == AW_MEMORY_PINNED, "There is no kind of memory {}.", kind);
    arrays::ArrayDevice& owner = device_of(device);
    if (bytes == 0) return;
    if (bytes >> 56 != 0) throw Error(Status::kOutOfMemory, "No device has {} of memory.", Bytes(bytes));
    const Turn turn(owner);
    const auto size = static_cast<int64_t>(bytes);
    const bool pinned = kind == AW_MEMORY_PINNED && owner.device().is_gpu();
    std::shared_ptr<std::byte> block = pinned ? owner.device().allocate_staging(size) : owner.allocate(size);
    const std::lock_guard lock(Allocations::all().mutex);
    *data = block.get();
    Allocations::all().blocks[{device, *data}] = std::move(block);
  });
}

aw_status aw_memory_free(aw_device* device, void* data) {
  return guarded([&] {
    if (data == nullptr) return;
    const Turn turn(device_of(device));
    const std::lock_guard lock(Allocations::all().mutex);
    require(Allocations::all().blocks.erase({device, data}) == 1,
            "This address was freed before, or did not come from aw_memory_allocate for this device.");
  });
}

aw_status aw_memory_copy(aw_device* device, void* to, const void* from, size_t bytes, aw_copy_kind kind,
                         aw_stream* stream) {
  return guarded([&] {
    Device& target = device_of(device).device();
    require(kind >= AW_COPY_HOST_TO_HOST && kind <= AW_COPY_DEVICE_TO_DEVICE, "There is no kind of copy {}.", kind);
    if (bytes == 0) return;
    given(to, "to");
    given(from, "from");
    const Turn turn(device_of(device), stream_of(stream));
    if (kind == AW_COPY_HOST_TO_DEVICE) return target.upload(to, from, static_cast<int64_t>(bytes));
    if (kind == AW_COPY_DEVICE_TO_HOST) return target.download(to, from, static_cast<int64_t>(bytes));
    if (kind == AW_COPY_DEVICE_TO_DEVICE) return copy_within(target, to, from, bytes);
    target.synchronize();
    std::memcpy(to, from, bytes);
  });
}

aw_status aw_memory_usage(aw_device* device, int64_t* used, int64_t* cached) {
  return guarded([&] {
    const arrays::ArrayDevice::Usage usage = device_of(device).usage();
    *given(used, "used") = usage.used;
    *given(cached, "cached") = usage.cached;
  });
}

aw_status aw_memory_info(aw_device* device, int64_t* available, int64_t* total) {
  return guarded([&] {
    const Turn turn(device_of(device));
    const auto memory = device_of(device).device().memory();
    *given(available, "available") = memory.available;
    *given(total, "total") = memory.total;
  });
}

aw_status aw_memory_empty_cache(aw_device* device) {
  return guarded([&] {
    const Turn turn(device_of(device));
    device_of(device).empty_cache();
  });
}
