/* Users' own kernels, compiled for the card found. docs/kernels.md describes the dialect and the layers above it. */
#ifndef ANYWARP_KERNEL_H
#define ANYWARP_KERNEL_H

#include "anywarp/array.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct aw_kernel aw_kernel;

/* `text` follows the vendor's prelude and kernels/gpu/warp.h, and may include the other headers of kernels/gpu/. In
 * namespace anywarp, it starts a line with `AW_KERNEL entry(const Arguments arguments)`, for one struct of its own. */
typedef struct aw_kernel_source {
  size_t struct_size;
  const char* text;
  const char* entry;
  int32_t threads;      /* of a block: 1 to 1,024 */
  int32_t shared_bytes; /* dynamic */
  int32_t matrix_unit;  /* 1: tile.h uses it, which needs the fast path "matrix". 2: "group_matrix" too */
} aw_kernel_source;

#define AW_KERNEL_SOURCE_INIT \
  { sizeof(aw_kernel_source), NULL, NULL, 0, 0, 0 }

/* What kernels may count on: {"architecture", "warp_size", "shared_bytes", "fast_paths"}. It is of `device`, or if that
 * is NULL of an architecture such as "gfx942". The CPU runs kernels on the simulator. */
AW_API aw_status aw_kernel_target_json(aw_device* device, const char* architecture, char** json);

/* Compiles, or finds the result in the cache. The handle lasts as long as the process. A fault in the text gives
 * AW_INVALID_ARGUMENT, with the compiler's messages. */
AW_API aw_status aw_kernel_load(aw_device* device, const aw_kernel_source* source, aw_kernel** kernel);

/* Queues it on the current stream. `arguments` is its struct, and `arrays` are those that the struct points into. */
AW_API aw_status aw_kernel_launch(const aw_kernel* kernel, const int64_t grid[3], const void* arguments, size_t bytes,
                                  const aw_array* const* arrays, size_t count);

/* Compiles with the vendor's compiler for a card that need not be there, and reports as aw_compile_json does. */
AW_API aw_status aw_kernel_compile_json(const char* architecture, const aw_kernel_source* source, char** json);

#ifdef __cplusplus
}
#endif

#endif /* ANYWARP_KERNEL_H */
