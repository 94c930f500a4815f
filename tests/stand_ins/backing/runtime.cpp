#include "backing/runtime.h"

#include <unistd.h>

#include <any>
#include <bit>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <set>

#include "backing/captures.h"
#include "backing/chips.h"
#include "backing/faults.h"
#include "backing/image.h"
#include "core/error.h"
#include "device/sim/simulated_driver.h"

namespace stand_in {
namespace {

using anywarp::Driver;
using anywarp::sim::SimulatedDriver;
using EventPointer = std::shared_ptr<anywarp::TimedEvent>;
using ModulePointer = std::shared_ptr<const anywarp::sim::Module>;

constexpr int kNoCard = -1;
constexpr int kDynamicSharedAttribute = 8;
constexpr int kCarveOutAttribute = 9;

struct LoadedFunction {
  anywarp::sim::Function function;
  void* module;
  int shared_limit;
};

anywarp::DType dtype_of(Element element) {
  if (element == Element::kFloat32) return anywarp::DType::kFloat32;
  return element == Element::kFloat16 ? anywarp::DType::kFloat16 : anywarp::DType::kBFloat16;
}

// For a result whose rows lie `pitch` elements apart. Simulated memory is the host's, so they are moved directly.
void multiply_with_gaps(SimulatedDriver& driver, anywarp::BlasProduct product, int pitch) {
  const int64_t element = size_of(product.out_dtype);
  const int64_t row = element * product.rows;
  auto* const out = static_cast<char*>(product.out);
  auto* const dense = static_cast<char*>(product.out = driver.allocate(row * product.tokens));
  driver.synchronize();
  for (int64_t i = 0; i < product.tokens; ++i) std::memcpy(dense + i * row, out + i * pitch * element, row);
  driver.multiply(product);
  driver.synchronize();
  for (int64_t i = 0; i < product.tokens; ++i) driver.upload(out + i * pitch * element, dense + i * row, row);
  driver.release(dense);
}

}  // namespace

struct Runtime::State {
  struct Card {
    std::unique_ptr<SimulatedDriver> driver;
    int retained = 0;
    std::map<const char*, size_t> allocations;

    bool holds(const void* data) const {
      const auto* byte = static_cast<const char*>(data);
      const auto after = allocations.upper_bound(byte);
      return after != allocations.begin() && byte < std::prev(after)->first + std::prev(after)->second;
    }
  };

  // Whatever a handle stands for.
  struct Object {
    std::string kind;
    int card;
    std::any value;
  };

  const Hardware hardware;
  std::mutex mutex;
  bool initialized = !hardware.needs_context;
  const int card_count = std::stoi(setting("CARDS", "2"));
  std::vector<Card> cards = std::vector<Card>(card_count);
  std::map<void*, Object> objects;
  uintptr_t last_handle = 0;  // never reused, so a stale one is always refused
  std::map<void*, std::shared_ptr<std::byte>> pinned;
  std::set<void*> registered;
  Captures captures;
  int captured_launches = 0;
  bool dead = false;

  template <class Work>
  int guarded(const Work& work) {
    const std::lock_guard lock(mutex);
    try {
      insist(initialized, kNotInitialized, "the driver was not initialised");
      work();
      return 0;
    } catch (const Refusal& refusal) {
      return refuse(refusal.status, refusal.what());
    } catch (const anywarp::Error& error) {
      return refuse(error.status() == anywarp::Status::kOutOfMemory ? kOutOfMemory : kLaunchFailed, error.what());
    }
  }

  int& chosen() {
    thread_local std::map<const State*, int> of_thread;
    return of_thread.try_emplace(this, hardware.needs_context ? kNoCard : 0).first->second;
  }

  Card& card(int index) {
    insist(index >= 0 && index < card_count, kInvalidDevice, "there is no such card");
    return cards[index];
  }

  Card& current() {
    insist(chosen() != kNoCard && (!hardware.needs_context || cards[chosen()].retained > 0), kInvalidContext,
           "this thread has no current context");
    Card& current = cards[chosen()];
    if (!current.driver) current.driver = std::make_unique<SimulatedDriver>(chip_profile(hardware.chip), 1);
    return current;
  }

  void* add(const std::string& kind, std::any value = {}) {
    current();
    last_handle += 16;
    void* handle = reinterpret_cast<void*>(last_handle);  // NOLINT(performance-no-int-to-ptr): never dereferenced
    objects[handle] = {kind, chosen(), std::move(value)};
    return handle;
  }

  Object& find(const std::string& kind, void* handle) {
    current();
    const auto found = objects.find(handle);
    insist(found != objects.end() && found->second.kind == kind, kInvalidHandle, "that is no living " + kind);
    insist(found->second.card == chosen(), kInvalidHandle, "the " + kind + " is not of the thread's current card");
    return found->second;
  }

  template <class T>
  T& get(const std::string& kind, void* handle) {
    return std::any_cast<T&>(find(kind, handle).value);
  }

  void insist_card_is_alive() const {
    insist(!dead && !std::filesystem::exists(setting("DIES_WITH")), kLaunchFailed, "the card has fallen off the bus");
  }

  // All the streams of a card share its one queue.
  SimulatedDriver& queue(void* stream) {
    if (stream != nullptr) find("stream", stream);
    return *current().driver;
  }
};

Runtime& Runtime::of(const Hardware& hardware) {
  static std::mutex mutex;
  static auto* const runtimes = new std::map<std::string, Runtime>;
  const std::lock_guard lock(mutex);
  if (!runtimes->contains(hardware.vendor)) runtimes->emplace(hardware.vendor, Runtime(new State{hardware}));
  return runtimes->at(hardware.vendor);
}

int Runtime::refuse(int status, const std::string& reason) {
  note("refused " + reason);
  return status;
}

const char* Runtime::describe(int status) {
  switch (status) {
    case kOutOfMemory: return "out of memory";
    case kInvalidContext: return "invalid device context";
    case kNoBinary: return "no kernel image is available for the device";
    case kLaunchFailed: return "unspecified launch failure";
    case kNotSupported: return "operation not supported";
    default: return "invalid argument";
  }
}

int Runtime::initialize(unsigned flags) {
  const std::lock_guard lock(state_->mutex);
  state_->initialized = flags == 0;
  return flags == 0 ? 0 : refuse(kInvalidValue, "the flags of init are not 0");
}

int Runtime::count(int* cards) {
  return state_->guarded([&] { *cards = state_->card_count; });
}

int Runtime::check_card(int card) {
  return state_->guarded([&] { state_->card(card); });
}

int Runtime::name(char* to, int length, int card) {
  std::snprintf(to, length, "%s", state_->hardware.name.c_str());
  return check_card(card);
}

int Runtime::bus_id(char* to, int length, int card) {
  std::snprintf(to, length, "0000:%02x:00.0", 0x3b + card);
  return check_card(card);
}

// Asking is how a caller tells look-alikes apart, so an unknown number is an error but no misuse.
int Runtime::attribute(int* value, int number, int card) {
  const auto found = state_->hardware.attributes.find(number);
  if (found == state_->hardware.attributes.end()) return kInvalidValue;
  *value = found->second;
  return check_card(card);
}

int Runtime::map_tensor(void* map, const void* data, const uint64_t* sizes, const uint64_t* strides,
                        const uint32_t* box, bool swizzled) {
  return state_->guarded([&] {
    insist(reinterpret_cast<uintptr_t>(map) % 64 == 0, kInvalidValue, "a tensor map is not aligned");
    anywarp::TensorTiling tiling{.data = data, .swizzled = swizzled};
    std::copy_n(sizes, tiling.sizes.size(), tiling.sizes.begin());
    std::copy_n(strides, tiling.strides.size(), tiling.strides.begin());
    std::copy_n(box, tiling.tile.size(), tiling.tile.begin());
    *static_cast<anywarp::TensorMap*>(map) = anywarp::sim::tensor_map_of(tiling);
  });
}

int Runtime::choose_card(int card) {
  return state_->guarded([&] {
    state_->card(card);
    state_->chosen() = card;
  });
}

int Runtime::retain_context(void** context, int card) {
  return state_->guarded([&] {
    ++state_->card(card).retained;
    *context = &state_->card(card);
  });
}

int Runtime::release_context(int card) {
  return state_->guarded([&] { insist(state_->card(card).retained-- > 0, kInvalidContext, "nothing to release"); });
}

int Runtime::choose_context(void* context) {
  return state_->guarded([&] {
    int found = kNoCard;
    for (int card = 0; card < state_->card_count; ++card) {
      if (context == &state_->cards[card] && state_->cards[card].retained > 0) found = card;
    }
    insist(found != kNoCard || context == nullptr, kInvalidContext, "that is no living context");
    state_->chosen() = found;
  });
}

int Runtime::memory(size_t* available, size_t* total) {
  return state_->guarded([&] {
    const anywarp::MemoryInfo info = state_->queue(nullptr).memory();
    *available = info.available;
    *total = info.total;
    if (!state_->hardware.reports_host_memory) return;
    *available = 1 << 20;
    *total = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  });
}

// STAND_IN_MEMORY plays another program that takes the rest just after the caller has asked how much is free.
int Runtime::allocate(void** data, size_t bytes) {
  return state_->guarded([&] {
    state_->captures.check("an allocation");
    State::Card& card = state_->current();
    const size_t used = kMemoryBytes - card.driver->memory().available;
    insist(used + bytes <= std::stoull(setting("MEMORY", std::to_string(kMemoryBytes))), kOutOfMemory, "out of memory");
    *data = card.driver->allocate(static_cast<int64_t>(bytes));
    card.allocations[static_cast<char*>(*data)] = bytes;
  });
}

int Runtime::release(void* data) {
  return state_->guarded([&] {
    state_->captures.check("a free");
    State::Card& card = state_->current();
    insist(card.allocations.erase(static_cast<char*>(data)) == 1, kInvalidValue, "that is no allocation of this card");
    card.driver->release(data);
  });
}

int Runtime::allocate_pinned(void** data, size_t bytes, unsigned flags) {
  return state_->guarded([&] {
    state_->captures.check("an allocation");
    const bool mapped = flags == state_->hardware.mapping_flags;
    insist(flags == 0 || mapped, kInvalidValue, "unknown flags for pinned memory");
    SimulatedDriver& queue = state_->queue(nullptr);
    const auto size = static_cast<int64_t>(bytes);
    const std::shared_ptr<std::byte> memory =
        mapped && !has_fault("unmapped") ? queue.allocate_mapped(size) : queue.allocate_staging(size);
    state_->pinned[*data = memory.get()] = memory;
  });
}

int Runtime::release_pinned(void* data) {
  return state_->guarded([&] { insist(state_->pinned.erase(data) == 1, kInvalidValue, "that is no pinned memory"); });
}

int Runtime::pin(void* data, size_t bytes, unsigned flags) {
  if (has_fault("no-pinning")) return kOutOfMemory;
  return state_->guarded([&] {
    state_->current();
    insist(bytes > 0 && flags == 0 && state_->registered.insert(data).second, kInvalidValue, "that cannot be pinned");
    note("pinned " + state_->hardware.vendor);
  });
}

int Runtime::unpin(void* data) {
  return state_->guarded([&] { insist(state_->registered.erase(data) == 1, kInvalidValue, "that was not pinned"); });
}

int Runtime::copy(void* to, const void* from, size_t bytes, Direction direction, void* stream) {
  return state_->guarded([&] {
    SimulatedDriver& queue = state_->queue(stream);
    if (direction == Direction::kToDevice) return queue.upload(to, from, static_cast<int64_t>(bytes));
    queue.download(to, from, static_cast<int64_t>(bytes));
  });
}

// Kind 1 is to the device, 2 to the host, and 4 leaves it to the pointers.
int Runtime::copy_by_kind(void* to, const void* from, size_t bytes, int kind, void* stream) {
  const int status = state_->guarded([&] {
    if (kind == 4) kind = state_->current().holds(to) ? 1 : 2;
    insist(kind == 1 || kind == 2, kInvalidValue, "only copies between host and device are modelled");
  });
  return status != 0 ? status : copy(to, from, bytes, kind == 1 ? Direction::kToDevice : Direction::kToHost, stream);
}

int Runtime::fill(void* data, int byte, size_t bytes, void* stream) {
  return state_->guarded([&] { state_->queue(stream).fill(data, byte, static_cast<int64_t>(bytes)); });
}

int Runtime::create_stream(void** stream, unsigned flags) {
  return state_->guarded([&] {
    insist(flags < 2, kInvalidValue, "unknown flags for a stream");
    *stream = state_->add("stream");
  });
}

int Runtime::synchronize(void* stream) {
  return state_->guarded([&] {
    state_->captures.check("a wait");
    state_->queue(stream).synchronize();
  });
}

int Runtime::create_event(void** event, unsigned flags) {
  return state_->guarded([&] {
    insist(flags < 4, kInvalidValue, "unknown flags for an event");
    *event = state_->add("event", std::shared_ptr(state_->queue(nullptr).make_timed_event()));
  });
}

int Runtime::record_event(void* event, void* stream) {
  return state_->guarded([&] {
    state_->queue(stream);
    state_->get<EventPointer>("event", event)->record();
  });
}

int Runtime::await_event(void* event) {
  return state_->guarded([&] {
    state_->captures.check("a wait");
    state_->get<EventPointer>("event", event)->wait();
  });
}

int Runtime::time_events(float* milliseconds, void* start, void* end) {
  return state_->guarded([&] {
    const EventPointer& first = state_->get<EventPointer>("event", start);
    *milliseconds = static_cast<float>(1e3 * state_->get<EventPointer>("event", end)->seconds_since(*first));
  });
}

int Runtime::follow_event(void* stream, void* event, unsigned flags) {
  return state_->guarded([&] {
    insist(flags == 0, kInvalidValue, "waiting for an event takes no flags");
    state_->queue(stream);
    state_->find("event", event);
    note("followed " + state_->hardware.vendor);
  });
}

int Runtime::load_module(void** module, const void* image) {
  return state_->guarded([&] {
    const Image parsed = Image::parse(static_cast<const char*>(image));
    const Hardware& hardware = state_->hardware;
    const bool translatable = parsed.stage == "ptx" && parsed.architecture <= hardware.chip;
    insist(parsed.vendor == hardware.vendor &&
               (translatable || (parsed.architecture == hardware.chip && parsed.stage == "loadable")),
           kNoBinary,
           anywarp::format("{} cannot run {} code for {}", hardware.chip, parsed.stage, parsed.architecture));
    *module = state_->add("module", ModulePointer(std::make_shared<anywarp::sim::Module>(parsed.module)));
  });
}

int Runtime::find_function(void** function, void* module, const char* kernel) {
  return state_->guarded([&] {
    const anywarp::sim::Function found(state_->get<ModulePointer>("module", module), kernel);
    const int unasked = state_->hardware.shared_without_asking;
    const int limit = unasked == 0 ? INT32_MAX : unasked - found.module->static_shared_bytes();
    *function = state_->add("function", LoadedFunction{found, module, limit});
  });
}

int Runtime::set_function_attribute(void* function, int number, int value) {
  return state_->guarded([&] {
    auto& loaded = state_->get<LoadedFunction>("function", function);
    insist(number == kDynamicSharedAttribute || number == kCarveOutAttribute, kInvalidValue, "no such attribute");
    if (number == kDynamicSharedAttribute) loaded.shared_limit = value;
  });
}

int Runtime::launch(void* function, std::array<unsigned, 3> grid, std::array<unsigned, 3> block, unsigned shared_bytes,
                    void* stream, void** parameters, void** extra) {
  return state_->guarded([&] {
    state_->insist_card_is_alive();
    const auto& loaded = state_->get<LoadedFunction>("function", function);
    state_->find("module", loaded.module);
    insist(parameters != nullptr && extra == nullptr, kInvalidValue, "arguments must come as an array");
    insist(block[1] == 1 && block[2] == 1, kNotSupported, "only blocks of one dimension are modelled");
    insist(grid[0] > 0 && grid[1] > 0 && grid[2] > 0, kInvalidValue, "an empty grid");
    insist(static_cast<int>(shared_bytes) <= loaded.shared_limit, kInvalidValue, "more shared memory than asked for");
    insist(shared_bytes <= 48 << 10 || !has_fault("small-shared"), kInvalidValue, "more shared memory than it has");
    if (has_fault("flat-grid")) grid[2] = 1;
    if (has_fault("whole-blocks")) block[0] = std::bit_floor(block[0]);
    std::string arguments(static_cast<const char*>(parameters[0]), loaded.function.entry.argument_bytes);
    if (has_fault("short-arguments") && arguments.size() > 1024)
      std::fill(arguments.begin() + 1024, arguments.end(), 0);
    if (has_fault("short-graphs") && state_->queue(stream).recording() && ++state_->captured_launches > 1) return;
    state_->queue(stream).launch(loaded.function, {grid[0], grid[1], grid[2]}, static_cast<int>(block[0]),
                                 static_cast<int>(shared_bytes), arguments.data());
  });
}

int Runtime::begin_capture(void* stream, int mode) {
  return state_->guarded([&] {
    insist(stream != nullptr && mode >= 0 && mode <= 2, kInvalidValue, "a capture needs a stream and a known mode");
    state_->queue(stream).begin_recording();
    state_->captures.begin(stream, has_fault("global-capture") ? Captures::kGlobal : mode);
    state_->captured_launches = 0;
  });
}

int Runtime::end_capture(void* stream, void** graph) {
  return state_->guarded([&] {
    insist(state_->queue(stream).recording(), kInvalidValue, "the stream is not being captured");
    const Driver::Graph recorded = state_->queue(stream).end_recording();
    insist(state_->captures.end(stream), kCaptureSpoiled, "the capture was spoiled");
    *graph = state_->add("graph", recorded);
  });
}

int Runtime::instantiate(void** instance, void* graph) {
  return state_->guarded([&] { *instance = state_->add("instance", state_->find("graph", graph).value); });
}

int Runtime::launch_graph(void* instance, void* stream) {
  return state_->guarded([&] {
    abort_or_hang("graphs");
    state_->dead |= has_fault("fatal-graphs");
    state_->insist_card_is_alive();
    insist(!state_->hardware.graphs_hang, kLaunchFailed, "a graph, which can hang this card until it is reset");
    state_->queue(stream);
    state_->get<Driver::Graph>("instance", instance)();
    note("replayed " + state_->hardware.vendor);
  });
}

int Runtime::create_blas(void** handle) {
  return state_->guarded([&] { *handle = state_->add("blas", std::optional<void*>()); });
}

int Runtime::set_blas_stream(void* handle, void* stream) {
  return state_->guarded([&] {
    state_->queue(stream);
    state_->get<std::optional<void*>>("blas", handle) = stream;
  });
}

int Runtime::gemm(void* handle, const Gemm& product) {
  return state_->guarded([&, &p = product] {
    const std::optional<void*> chosen = state_->get<std::optional<void*>>("blas", handle);
    insist(chosen.has_value(), kInvalidValue, "a product on no chosen stream, which waits for no other");
    void* stream = chosen.value_or(nullptr);
    insist(p.a_type == p.b_type && (p.c_type == p.a_type || p.c_type == Element::kFloat32), kNotSupported,
           "no product of these types");
    insist(p.transpose_a && !p.transpose_b && p.lda == p.k && p.ldb == p.k && p.ldc >= p.m && p.alpha == 1 &&
               (p.beta == 0 || p.beta == 1),
           kNotSupported, "only A^T B of dense operands is modelled");
    insist(p.a_type != Element::kBFloat16 || p.m <= state_->hardware.most_bfloat16_rows, kNotSupported,
           "a product so wide that this BLAS gives NaN");
    const anywarp::BlasProduct dense = {p.c, p.b, p.a, dtype_of(p.c_type), dtype_of(p.a_type),
                                        p.n, p.m, p.k, p.beta == 1};
    if (p.ldc == p.m) {
      multiply_with_faults(state_->queue(stream), dense);
    } else {
      multiply_with_gaps(state_->queue(stream), dense, p.ldc);
    }
    note(anywarp::format("multiplied {} {} x {}", state_->hardware.vendor, p.n, p.m));
  });
}

int Runtime::destroy(const std::string& kind, void* handle) {
  return state_->guarded([&] {
    state_->find(kind, handle);
    state_->objects.erase(handle);
  });
}

}  // namespace stand_in
