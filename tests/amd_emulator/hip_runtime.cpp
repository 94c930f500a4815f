// The calls of libamdhip64 that anywarp makes. Names and numbers are those of hip_runtime_api.h in ROCm 6.3.
// The stand-ins of tests/stand_ins check how these calls are used. Here they only serve to run kernels.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "card.h"

#define HIP_CALL extern "C" __attribute__((visibility("default")))

using amd_emulator::Card;
using amd_emulator::Fault;
using amd_emulator::Module;
using Event = std::chrono::steady_clock::time_point;
using Graph = std::vector<std::function<void()>>;

struct Stream {
  std::unique_ptr<Graph> captured;
};

namespace {

enum Status { kSuccess = 0, kInvalidValue = 1, kOutOfMemory = 2, kLaunchFailure = 719 };

std::string& latest_fault() {
  thread_local std::string text;
  return text;
}

Card& the_card() {
  const char* name = std::getenv("AMD_EMULATOR_CHIP");
  // Never destroyed: callers free their memory while the process exits.
  static Card* const card = new Card(amd_emulator::Chip::named(name == nullptr ? "gfx942" : name));
  return *card;
}

// A fault is printed too, because the caller may pass over it, as anywarp's proof does for a fast path.
int with_card(const std::function<void(Card&)>& work) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  try {
    work(the_card());
    return kSuccess;
  } catch (const std::exception& error) {
    latest_fault() = error.what();
    std::fprintf(stderr, "AMD emulator: %s\n", error.what());
    return kLaunchFailure;
  }
}

// Work runs at once, unless its stream is being captured. The default stream is null, and never is.
void run_or_capture(const Stream* stream, const std::function<void()>& work) {
  if (stream != nullptr && stream->captured) return stream->captured->push_back(work);
  work();
}

int enqueue(const Stream* stream, const std::function<void(Card&)>& work) {
  return with_card([&](Card& card) { run_or_capture(stream, [work, &card] { work(card); }); });
}

int allocate(void** data, size_t bytes, bool on_host) {
  *data = nullptr;
  with_card([&](Card& card) { *data = card.allocate(bytes, on_host); });
  return *data == nullptr ? kOutOfMemory : kSuccess;
}

int copy(void* to, const void* from, size_t bytes, const void* on_card, const Stream* stream) {
  if (bytes == 0) return kSuccess;
  return enqueue(stream, [=](Card& card) {
    card.check_range(on_card, bytes);
    std::memcpy(to, from, bytes);
  });
}

template <class Handle, class... Arguments>
int create(Handle** handle, const Arguments&... arguments) {
  *handle = new Handle(arguments...);
  return kSuccess;
}

template <class Handle>
int destroy(Handle* handle) {
  delete handle;
  return kSuccess;
}

}  // namespace

// ---- The device ----

HIP_CALL int hipInit(unsigned /*flags*/) {
  return with_card([](Card&) {});
}
HIP_CALL int hipRuntimeGetVersion(int* version) {
  *version = 60342134;
  return kSuccess;
}
HIP_CALL const char* hipGetErrorString(int status) {
  if (status == kLaunchFailure) return latest_fault().c_str();
  return status == kOutOfMemory ? "out of memory" : "invalid argument";
}
HIP_CALL int hipGetDeviceCount(int* count) {
  *count = 1;
  return kSuccess;
}
HIP_CALL int hipSetDevice(int device) { return device == 0 ? kSuccess : kInvalidValue; }
HIP_CALL int hipDeviceGetName(char* name, int length, int /*device*/) {
  return with_card([&](Card& card) { std::snprintf(name, length, "Emulated %s", card.chip().name.c_str()); });
}
HIP_CALL int hipDeviceGetPCIBusId(char* /*id*/, int /*length*/, int /*device*/) { return kInvalidValue; }

HIP_CALL int hipDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const std::map<int, int> attributes = {{16, 0},  // integrated
                                         {23, the_card().chip().generation},
                                         {56, amd_emulator::kMaxThreads},
                                         {61, 0},  // the minor version
                                         {63, Card::kCores},
                                         {74, amd_emulator::kLdsBytes},
                                         {87, the_card().chip().lanes}};
  if (!attributes.contains(attribute)) return kInvalidValue;
  *value = attributes.at(attribute);
  return kSuccess;
}

// The name without a suffix keeps the layout of ROCm 5.
HIP_CALL int hipGetDeviceProperties(char* properties, int device) {
  const auto put = [&](int offset, auto value) { std::memcpy(properties + offset, &value, sizeof value); };
  const amd_emulator::Chip& chip = the_card().chip();
  std::memset(properties, 0, 792);
  put(256, Card::kMemoryBytes);
  put(264, size_t{amd_emulator::kLdsBytes});
  put(276, chip.lanes);
  put(280, amd_emulator::kMaxThreads);
  put(336, Card::kCores);
  chip.name.copy(properties + 396, 255);
  return hipDeviceGetName(properties, 256, device);
}

// ---- Memory ----

HIP_CALL int hipMemGetInfo(size_t* free, size_t* total) {
  *total = Card::kMemoryBytes;
  return with_card([&](Card& card) { *free = card.free_bytes(); });
}
HIP_CALL int hipMalloc(void** data, size_t bytes) { return allocate(data, bytes, false); }
HIP_CALL int hipHostMalloc(void** data, size_t bytes, unsigned /*flags*/) { return allocate(data, bytes, true); }
HIP_CALL int hipFree(void* data) {
  return with_card([&](Card& card) { card.release(data); });
}
HIP_CALL int hipHostFree(void* data) { return hipFree(data); }
HIP_CALL int hipHostRegister(void* /*data*/, size_t /*bytes*/, unsigned /*flags*/) { return kSuccess; }
HIP_CALL int hipHostUnregister(void* /*data*/) { return kSuccess; }
HIP_CALL int hipMemcpyHtoDAsync(void* to, const void* from, size_t bytes, Stream* stream) {
  return copy(to, from, bytes, to, stream);
}
HIP_CALL int hipMemcpyDtoHAsync(void* to, const void* from, size_t bytes, Stream* stream) {
  return copy(to, from, bytes, from, stream);
}
HIP_CALL int hipMemsetAsync(void* to, int value, size_t bytes, Stream* stream) {
  if (bytes == 0) return kSuccess;
  return enqueue(stream, [=](Card& card) {
    card.check_range(to, bytes);
    std::memset(to, value, bytes);
  });
}

// ---- Streams and events. Work has ended when its call returns, so there is never anything to wait for ----

HIP_CALL int hipStreamCreateWithFlags(Stream** stream, unsigned /*flags*/) { return create(stream); }
HIP_CALL int hipStreamDestroy(Stream* stream) { return destroy(stream); }
HIP_CALL int hipStreamSynchronize(Stream* /*stream*/) { return kSuccess; }
HIP_CALL int hipStreamWaitEvent(Stream* /*stream*/, Event* /*event*/, unsigned /*flags*/) { return kSuccess; }
HIP_CALL int hipEventCreateWithFlags(Event** event, unsigned /*flags*/) { return create(event); }
HIP_CALL int hipEventDestroy(Event* event) { return destroy(event); }
HIP_CALL int hipEventSynchronize(Event* /*event*/) { return kSuccess; }
HIP_CALL int hipEventRecord(Event* event, Stream* stream) {
  return enqueue(stream, [event](Card&) { *event = std::chrono::steady_clock::now(); });
}
HIP_CALL int hipEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  *milliseconds = std::chrono::duration<float, std::milli>(*end - *start).count();
  return kSuccess;
}

// ---- Kernels ----

HIP_CALL int hipModuleLoadData(Module** module, const void* file) {
  return with_card([&](Card& card) { *module = card.load(file); });
}
HIP_CALL int hipModuleUnload(Module* module) {
  return with_card([&](Card& card) { card.unload(module); });
}
HIP_CALL int hipModuleGetFunction(Card::Function** function, Module* module, const char* name) {
  return with_card([&](Card& card) { *function = card.find_function(module, name); });
}
HIP_CALL int hipModuleLaunchKernel(Card::Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                   Stream* stream, void** arguments, void** /*extra*/) {
  return with_card([&](Card& card) {
    const auto launch = std::make_shared<amd_emulator::Launch>(
        *function->module, *function->kernel, amd_emulator::Extent{grid_x, grid_y, grid_z},
        amd_emulator::Extent{block_x, block_y, block_z}, shared_bytes, arguments);
    run_or_capture(stream, [launch, &card] { card.run(*launch); });
  });
}

// ---- Graphs ----

HIP_CALL int hipStreamBeginCapture(Stream* stream, int /*mode*/) {
  return with_card([&](Card&) { stream->captured = std::make_unique<Graph>(); });
}
HIP_CALL int hipStreamEndCapture(Stream* stream, Graph** graph) {
  return with_card([&](Card&) {
    if (!stream->captured) throw Fault("ending a capture that has not begun");
    *graph = stream->captured.release();
  });
}
HIP_CALL int hipGraphInstantiate(Graph** instance, Graph* graph, void* /*node*/, char* /*log*/, size_t /*length*/) {
  return create(instance, *graph);
}
HIP_CALL int hipGraphLaunch(Graph* instance, Stream* stream) {
  return with_card([&](Card&) {
    for (const auto& work : *instance) run_or_capture(stream, work);
  });
}
HIP_CALL int hipGraphDestroy(Graph* graph) { return destroy(graph); }
HIP_CALL int hipGraphExecDestroy(Graph* instance) { return destroy(instance); }
