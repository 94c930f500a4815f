// A vendor is data: names and numbers that one loader, one driver and one compiler helper act on.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/system.h"
#include "device/gpu/target.h"

namespace anywarp {

// What the driver says of a card.
struct CardFacts {
  std::string name;
  std::string architecture;
  int major = 0;
  int minor = 0;
  int warp_size = 0;
  int cores = 0;
  int shared_bytes = 0;
  int64_t memory_bytes = 0;
  bool integrated = false;  // it uses the host's memory
  int driver_version = 0;
};

// The symbols of a driver library. Empty: the vendor has no such call. A name that ends in _v2 is also tried without.
// A library like CUDA's driver has contexts; one like CUDA's runtime has device_set instead.
struct DriverSymbols {
  std::string init;
  std::string version;
  std::string error_string;  // stores the text through its second argument
  std::string error_text;    // returns it
  std::string device_count;
  std::string device_get;
  std::string device_set;
  std::string device_name;
  std::string device_attribute;
  std::string device_properties;
  std::string device_memory;
  std::string device_bus;
  std::string context_retain;
  std::string context_release;
  std::string context_set;
  std::string memory_info;
  std::string allocate;
  std::string release;
  std::string host_allocate;
  std::string host_release;
  std::string host_register;
  std::string host_unregister;
  std::string upload;
  std::string download;
  std::string copy;  // in place of those two; it takes the direction as a number
  std::string fill;
  std::string stream_create;
  std::string stream_synchronize;
  std::string stream_wait_event;
  std::string stream_destroy;
  std::string event_create;
  std::string event_record;
  std::string event_synchronize;
  std::string event_elapsed;
  std::string event_destroy;
  std::string module_load;
  std::string module_unload;
  std::string module_function;
  std::string function_set_attribute;
  std::string launch;
  std::string launch_with_attributes;
  std::string map_tensor;
  std::string capture_begin;
  std::string capture_end;
  std::string graph_instantiate;  // with three more arguments, or one; all are zero
  std::string graph_launch;
  std::string graph_destroy;
  std::string graph_exec_destroy;
};

// The values of that library's enums.
struct DriverNumbers {
  int out_of_memory;
  int warp_size;  // device attributes, down to `integrated`
  int cores;
  int shared_bytes;
  std::optional<int> opt_in_shared_bytes;
  int major;
  int minor;
  std::optional<int> integrated;
  int function_shared_bytes;  // a function attribute
  int launch_early;           // a launch attribute
  int to_device;              // directions of `copy`
  int to_host;
  unsigned stream_non_blocking;
  unsigned event_without_timing;
  int capture_mode;
  unsigned host_mapped;  // flags of host_allocate
};

// One way to compile. In options and programs, {root}, {source} and {binary} stand for paths.
struct CompilerRoute {
  // Either an NVRTC-like library, with <prefix>CreateProgram, <prefix>Get<product>Size and so on...
  std::vector<std::string> libraries;  // best first
  std::string prefix;
  std::string product;
  std::vector<std::string> options;
  std::vector<std::string> companions;  // how the names start of the files beside it that do part of its work
  std::pair<std::string, std::string> group_matrix_option;  // one of those, and what a kernel that uses it has instead

  // ...or programs below the toolkit's root, run in turn.
  std::vector<std::vector<std::string>> programs;
  std::string source_name = "kernel.cu";
  std::string first_line;
};

// Regular expressions that find a number in a compiler's messages. `entry` finds the name that the others follow.
struct ResourcePatterns {
  std::string entry;
  std::string registers;
  std::string spills;
  std::string shared_bytes;
};

// A cuBLAS-like library. With `separate_result`, `gemm` takes rocBLAS's arguments: the result twice, and two more at
// the end.
struct BlasDescription {
  std::vector<std::string> (*libraries)(const CardFacts&);  // null if the vendor's is not used
  std::string create;
  std::string destroy;
  std::string set_stream;
  std::string set_math_mode;
  std::string gemm;
  bool separate_result;
  int math_mode;  // keeps every sum in float32
  int as_is;
  int transposed;
  int float32;
  int float16;
  int bfloat16;
  int compute_float32;
  int default_algorithm;
  int most_rows = INT32_MAX;  // of a weight in one call
  // Whether the library has code for the card. One that has none may end the process.
  bool (*covers)(const fs::path& library, const std::string& architecture);
};

// An NCCL-like library.
struct CollectivesDescription {
  std::vector<std::string> libraries;  // best first
  std::string prefix;
  bool recordable;  // its work is known to replay in a graph
  bool on_request;  // it is reported to hang
};

// The numbers of dlpack.h.
enum class DlpackType { kCpu = 1, kCuda = 2, kRocm = 10, kExtension = 12 };

// Architectures are known by their exact names: the numbers of related chips interleave.
struct Architectures {
  std::vector<std::string> names;
  int warp_size;
  int shared_bytes;
  Features features;             // matrix and blas stand for their float16 and float32 forms too
  bool flushes_float16 = false;  // its matrix units are known to read subnormal numbers as zero
  bool measured = false;         // the default plans were tuned on it
};

struct Vendor {
  std::string name;
  std::string prelude;
  std::string oldest_toolkit;

  std::vector<const char*> root_variables;  // each may name the toolkit's folder; compilers get the first
  std::vector<fs::path> roots;              // and their versioned twins, such as /opt/dtk-26.04
  std::string inner_root;                   // a folder of a root that may have library folders of its own
  std::string locator;                      // a program on PATH that lies in the root's bin
  std::vector<fs::path> library_folders = {"lib64", "lib"};  // below a root, unless absolute
  std::string packages;                                      // <root>/<packages> and its versioned twins are roots too
  std::string wheels;                                        // site-packages/<wheels>*/lib holds the vendor's wheels
  bool (*owns_file)(const fs::path&);                        // tells look-alike toolkits apart; null if there are none
  bool (*owns_card)(const CardFacts&);                       // the same for look-alike drivers

  std::vector<std::string> driver_libraries;
  std::string driver_companion;  // opened first, from the same folder
  bool borrows_driver_name;      // another vendor's driver has the same file name
  bool driver_needs_thread;      // see LoadMode::own_thread
  std::string driver_hint;
  DriverSymbols symbols;
  DriverNumbers numbers;

  // Fills in what the buffer of `device_properties` reliably tells. Attributes are asked for what it leaves at zero.
  void (*read_properties)(std::span<const char> buffer, CardFacts&);
  std::string architecture_prefix;
  std::string (*architecture)(const CardFacts&);  // empty if it cannot be told
  std::vector<Architectures> architectures;
  std::vector<std::string> integrated_architectures;  // for drivers that do not tell
  Features common_features;                           // also of architectures that are not listed
  Features features_on_request;                       // reported to hang, or not known to work
  int logical_warp_size;                              // if not what the card reports
  int recent_driver;  // the first version with group_matrix, and with early_launch in a graph

  std::vector<CompilerRoute> (*compilers)(const CardFacts&);  // best first
  std::string compiler_hint;
  ResourcePatterns resources;
  BlasDescription blas;
  CollectivesDescription collectives;
  DlpackType dlpack = DlpackType::kCuda;  // what the vendor's PyTorch calls its cards

  const Architectures* find(const std::string& architecture) const;  // null if it is not listed
  Target target(const CardFacts& card) const;
};

}  // namespace anywarp
