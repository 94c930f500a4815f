// A vendor is data: names and numbers that one loader, one driver and one compiler helper act on.
#pragma once

#include <string>
#include <vector>

#include "device/gpu/target.h"

namespace anywarp {

// What the driver says of a card.
struct CardFacts {
  int major = 0;
  int minor = 0;
  int driver_version = 0;
};

// The symbols of a CUDA-like driver library. Null: the vendor has no such call.
struct DriverSymbols {
  const char* init;
  const char* version;
  const char* error_string;
  const char* device_count;
  const char* device_get;
  const char* device_name;
  const char* device_attribute;
  const char* device_memory;
  const char* context_retain;
  const char* context_release;
  const char* context_set;
  const char* memory_info;
  const char* allocate;
  const char* release;
  const char* host_allocate;
  const char* host_release;
  const char* upload;
  const char* download;
  const char* fill;
  const char* stream_create;
  const char* stream_synchronize;
  const char* stream_destroy;
  const char* event_create;
  const char* event_record;
  const char* event_synchronize;
  const char* event_destroy;
  const char* module_load;
  const char* module_unload;
  const char* module_function;
  const char* function_set_attribute;
  const char* launch;
  const char* launch_with_attributes;
  const char* capture_begin;
  const char* capture_end;
  const char* graph_instantiate;
  const char* graph_launch;
  const char* graph_destroy;
  const char* graph_exec_destroy;
};

// The values of that library's enums.
struct DriverNumbers {
  int out_of_memory;
  int warp_size;  // device attributes, down to `integrated`
  int cores;
  int shared_bytes;
  int major;
  int minor;
  int integrated;
  int function_shared_bytes;  // function attributes
  int function_shared_percent;
  int launch_early;  // a launch attribute
  unsigned stream_non_blocking;
  unsigned event_without_timing;
  int capture_relaxed;
};

// An NVRTC-like library: <prefix>CreateProgram, <prefix>Get<product>Size and so on.
struct CompilerDescription {
  std::vector<std::string> (*libraries)(const CardFacts&);  // best first
  const char* prefix;
  const char* product;
  const char* architecture_option;
  std::vector<std::string> options;
  const char* hint;
};

// A cuBLAS-like library.
struct BlasDescription {
  std::vector<std::string> (*libraries)(const CardFacts&);
  const char* create;
  const char* destroy;
  const char* set_stream;
  const char* set_math_mode;
  const char* gemm;
  int math_mode;  // keeps every sum in float32
  int as_is;
  int transposed;
  int float32;
  int float16;
  int bfloat16;
  int compute_float32;
  int default_algorithm;
};

struct Vendor {
  const char* name;
  const char* prelude;
  std::vector<const char*> root_variables;  // each may name the toolkit's folder
  std::vector<const char*> roots;
  const char* wheel_folder;  // site-packages/<wheel_folder>/*/lib holds the vendor's wheels

  std::vector<std::string> driver_libraries;
  const char* driver_hint;
  DriverSymbols symbols;
  DriverNumbers numbers;
  CompilerDescription compiler;
  BlasDescription blas;

  std::string (*architecture)(const CardFacts&);
  Features (*features)(const CardFacts&);
};

}  // namespace anywarp
