// What the stand-in drivers share: simulated cards, and the rules that a driver holds its callers to.
#pragma once

#include <array>
#include <cstdint>
#include <map>

#include "backing/settings.h"

namespace stand_in {

constexpr int kCores = 8;
constexpr size_t kMemoryBytes = size_t{2} << 30;

// STAND_IN_INTEGRATED=N makes AMD's and NVIDIA's cards integrated ones of N cores.
inline int is_integrated() { return setting("INTEGRATED").empty() ? 0 : 1; }
inline int cores() { return std::stoi(setting("INTEGRATED", std::to_string(kCores))); }

struct Hardware {
  std::string vendor;
  std::string name;
  std::string chip;               // what it executes
  std::map<int, int> attributes;  // any other number is refused
  bool needs_context = false;     // else every thread starts on card 0, so forgetting to choose shows on card 1
  int shared_without_asking = 0;  // more dynamic shared memory needs the function's attribute raised; 0: no such limit
  bool reports_host_memory = false;  // as a GB10 does, whose free figure leaves out the page cache
  bool graphs_hang = false;
  unsigned mapping_flags = 2;        // with which kernels can use pinned memory
  int most_bfloat16_rows = 1 << 30;  // of a BLAS product
};

enum class Direction { kToDevice, kToHost };
enum class Element { kFloat32, kFloat16, kBFloat16 };

// C = op(A) op(B) + beta C, column-major.
struct Gemm {
  bool transpose_a, transpose_b;
  int m, n, k;
  float alpha, beta;
  const void *a, *b;
  void* c;
  Element a_type, b_type, c_type;
  int lda, ldb, ldc;
};

// Each call returns 0 or a Status. A refusal is also noted, so that a test sees those that the caller ignores.
class STAND_IN_API Runtime {
 public:
  // One for each vendor, shared by its libraries.
  static Runtime& of(const Hardware& hardware);

  // Notes a misuse that a vendor's own file found.
  static int refuse(int status, const std::string& reason);
  static const char* describe(int status);

  int initialize(unsigned flags);
  int count(int* cards);
  int check_card(int card);
  int name(char* to, int length, int card);
  int bus_id(char* to, int length, int card);
  int attribute(int* value, int number, int card);

  int choose_card(int card);
  int retain_context(void** context, int card);
  int release_context(int card);
  int choose_context(void* context);

  int memory(size_t* available, size_t* total);
  int allocate(void** data, size_t bytes);
  int release(void* data);
  int allocate_pinned(void** data, size_t bytes, unsigned flags);
  int release_pinned(void* data);
  int pin(void* data, size_t bytes, unsigned flags);
  int unpin(void* data);
  int copy(void* to, const void* from, size_t bytes, Direction direction, void* stream);
  int copy_by_kind(void* to, const void* from, size_t bytes, int kind, void* stream);
  int fill(void* data, int byte, size_t bytes, void* stream);

  int create_stream(void** stream, unsigned flags);
  int synchronize(void* stream);
  int create_event(void** event, unsigned flags);
  int record_event(void* event, void* stream);
  int await_event(void* event);
  int time_events(float* milliseconds, void* start, void* end);
  int follow_event(void* stream, void* event, unsigned flags);

  int load_module(void** module, const void* image);
  int find_function(void** function, void* module, const char* kernel);
  int set_function_attribute(void* function, int number, int value);
  int launch(void* function, std::array<unsigned, 3> grid, std::array<unsigned, 3> block, unsigned shared_bytes,
             void* stream, void** parameters, void** extra);

  // Of a tensor of bytes with four axes.
  int map_tensor(void* map, const void* data, const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                 bool swizzled);

  int begin_capture(void* stream, int mode);
  int end_capture(void* stream, void** graph);
  int instantiate(void** instance, void* graph);
  int launch_graph(void* instance, void* stream);

  int create_blas(void** handle);
  int set_blas_stream(void* handle, void* stream);
  int gemm(void* handle, const Gemm& product);

  // `kind` is "stream", "event", "module", "graph", "instance" or "blas".
  int destroy(const std::string& kind, void* handle);

 private:
  struct State;
  explicit Runtime(State* state) : state_(state) {}

  State* state_;
};

}  // namespace stand_in
