/* Arrays on any device: memory, streams, strided views, arithmetic, DLPack and the model ops.
 *
 * Work is queued on the calling thread's current stream of the arrays' device, and runs in order there. On the CPU it
 * is done when the call returns. Shapes, types and broadcasting follow NumPy; strides count elements, and a negative
 * axis counts from the last. An `aw_array**` receives a new handle, which the caller frees. See docs/arrays.md.
 */
#ifndef ANYWARP_ARRAY_H
#define ANYWARP_ARRAY_H

#include "anywarp/anywarp.h"

#ifdef __cplusplus
extern "C" {
#endif

#define AW_MAX_RANK 8

typedef enum aw_dtype {
  AW_FLOAT32 = 0,
  AW_FLOAT16 = 1,
  AW_BFLOAT16 = 2,
  AW_INT32 = 3,
  AW_FLOAT64 = 4, /* any device stores and copies it; see aw_device_has_float64 */
  AW_INT8 = 5,
  AW_INT16 = 6,
  AW_INT64 = 7,
  AW_UINT8 = 8,
  AW_UINT16 = 9,
  AW_UINT32 = 10,
  AW_UINT64 = 11,
  AW_BOOL = 12
} aw_dtype;

/* ---- Devices ---- */

typedef struct aw_device aw_device;

/* `name` is "auto", "cpu", "gpu[:N]", "<vendor>[:N]" or "sim:ARCH". A device has one handle, under whatever name it is
 * opened, and that lasts as long as the process. */
AW_API aw_status aw_device_open(const char* name, aw_device** device);

/* `kind` is "cpu", "gpu" or a vendor. A vendor whose driver is absent has 0. */
AW_API aw_status aw_device_count(const char* kind, int32_t* count);

AW_API const char* aw_device_id(const aw_device* device); /* such as "nvidia:0" */

/* Waits for all its streams. */
AW_API aw_status aw_device_synchronize(aw_device* device);

/* Whether it computes right in float64. The first call tries that out on a card. */
AW_API aw_status aw_device_has_float64(aw_device* device, int32_t* has);

/* ---- Streams and events ---- */

typedef struct aw_stream aw_stream;
typedef struct aw_event aw_event;

/* Wherever a stream is passed, NULL is the device's default stream: the vendor's own, which PyTorch and CuPy start on
 * too. Other streams keep no order with it or with each other. */
AW_API aw_status aw_stream_create(aw_device* device, aw_stream** stream);
AW_API void aw_stream_free(aw_stream* stream); /* its work still runs */

/* The calling thread's current stream, which starts as NULL. */
AW_API aw_stream* aw_device_stream(aw_device* device);
AW_API aw_status aw_device_set_stream(aw_device* device, aw_stream* stream);

AW_API aw_status aw_stream_synchronize(aw_device* device, aw_stream* stream);

/* Later work on `stream` waits for what `event` last recorded. For another device's event, the caller waits. */
AW_API aw_status aw_stream_wait_event(aw_device* device, aw_stream* stream, aw_event* event);

/* The vendor's handle, such as a CUstream, for other libraries. */
AW_API void* aw_stream_handle(const aw_stream* stream);

/* Later work on another library's stream, given by the vendor's handle, waits for what is on `stream` now. */
AW_API aw_status aw_stream_precede(aw_device* device, aw_stream* stream, void* handle);

AW_API aw_status aw_event_create(aw_device* device, aw_event** event);
AW_API void aw_event_free(aw_event* event);
AW_API aw_status aw_event_record(aw_event* event, aw_stream* stream);
AW_API aw_status aw_event_synchronize(aw_event* event);

/* Waits for both. */
AW_API aw_status aw_event_elapsed(aw_event* start, aw_event* end, double* milliseconds);

/* ---- Memory ---- */

typedef enum aw_memory_kind { AW_MEMORY_DEVICE = 0, AW_MEMORY_PINNED = 1 } aw_memory_kind;

typedef enum aw_copy_kind {
  AW_COPY_HOST_TO_HOST = 0,
  AW_COPY_HOST_TO_DEVICE = 1,
  AW_COPY_DEVICE_TO_HOST = 2,
  AW_COPY_DEVICE_TO_DEVICE = 3
} aw_copy_kind;

/* 0 bytes give NULL. Device memory may be freed while work that uses it is queued. */
AW_API aw_status aw_memory_allocate(aw_device* device, aw_memory_kind kind, size_t bytes, void** data);
AW_API aw_status aw_memory_free(aw_device* device, void* data);

/* Queued on `stream`. Leave the host's side alone until that has been waited for. The two must not overlap. */
AW_API aw_status aw_memory_copy(aw_device* device, void* to, const void* from, size_t bytes, aw_copy_kind kind,
                                aw_stream* stream);

/* The bytes that arrays hold, and those that are kept for reuse. */
AW_API aw_status aw_memory_usage(aw_device* device, int64_t* used, int64_t* cached);

/* Gives what is kept for reuse back to the driver. That also happens by itself when memory runs out. */
AW_API aw_status aw_memory_empty_cache(aw_device* device);

/* ---- Arrays ---- */

typedef struct aw_array aw_array;

/* Dense and row-major, with any content. */
AW_API aw_status aw_array_empty(aw_device* device, aw_dtype dtype, const int64_t* shape, size_t rank, aw_array** array);

/* The memory lasts until its last view is freed and the work queued on it is done. */
AW_API void aw_array_free(aw_array* array);

AW_API aw_device* aw_array_device(const aw_array* array);
AW_API void* aw_array_data(const aw_array* array); /* of the first element, in the device's address space */
AW_API aw_dtype aw_array_dtype(const aw_array* array);
AW_API size_t aw_array_rank(const aw_array* array);
AW_API const int64_t* aw_array_shape(const aw_array* array); /* valid as long as the handle */
AW_API const int64_t* aw_array_strides(const aw_array* array);
AW_API int32_t aw_array_is_contiguous(const aw_array* array);

/* Views share their array's memory. One size of a new shape may be -1. Where no strides can express that shape, the
 * result is a copy if `may_copy`, and otherwise the call fails. */
AW_API aw_status aw_array_reshape(const aw_array* array, const int64_t* shape, size_t rank, int32_t may_copy,
                                  aw_array** view);
AW_API aw_status aw_array_permute(const aw_array* array, const int64_t* axes, size_t rank, aw_array** view);
AW_API aw_status aw_array_slice(const aw_array* array, int32_t axis, int64_t first, int64_t length, int64_t step,
                                aw_array** view);
AW_API aw_status aw_array_broadcast(const aw_array* array, const int64_t* shape, size_t rank, aw_array** view);

/* Any view within the same memory. It starts `first` elements after the array's first. */
AW_API aw_status aw_array_view(const aw_array* array, int64_t first, const int64_t* shape, const int64_t* strides,
                               size_t rank, aw_array** view);

/* to = from, broadcast and converted. They may overlap, and may be on two devices; then the call waits. */
AW_API aw_status aw_array_copy(aw_array* to, const aw_array* from);

/* The host's side is dense and row-major, and is free for other uses when the call returns. */
AW_API aw_status aw_array_upload(aw_array* to, const void* from);
AW_API aw_status aw_array_download(const aw_array* from, void* to);

/* ---- Arithmetic ---- */

typedef enum aw_operand_kind {
  AW_OPERAND_ARRAY = 0,
  AW_OPERAND_BOOL = 1,
  AW_OPERAND_INTEGER = 2,
  AW_OPERAND_UNSIGNED = 3,
  AW_OPERAND_REAL = 4
} aw_operand_kind;

/* An array, or a number. A number takes the type of the arrays beside it, as Python's do in NumPy 2. */
typedef struct aw_operand {
  aw_operand_kind kind;
  union {
    const aw_array* array;
    int64_t integer; /* also a bool */
    uint64_t unsigned_integer;
    double real;
  } value;
} aw_operand;

AW_API aw_status aw_array_fill(aw_array* array, const aw_operand* number);

/* The type that NumPy gives the operands together; float32 in place of float64 on a device that lacks that. */
AW_API aw_status aw_array_result_type(aw_device* device, const aw_operand* operands, size_t count, aw_dtype* dtype);

/* An elementwise function by its name in docs/arrays.md, such as "add", "exp" or "where". The result goes to `out`,
 * which may be an operand, or if that is NULL to a new array in `result`. */
AW_API aw_status aw_array_apply(const char* function, const aw_operand* operands, size_t count, aw_array* out,
                                aw_array** result);

/* "sum", "prod", "mean", "min", "max", "argmin", "argmax", "any" or "all" along `axes`. */
AW_API aw_status aw_array_reduce(const char* reduction, const aw_array* array, const int64_t* axes, size_t count,
                                 int32_t keepdims, aw_array** result);

AW_API aw_status aw_array_matmul(const aw_array* a, const aw_array* b, aw_array** result);

/* array[indices[0], indices[1], ...], and assignment to that. Both wait, to check that the indices are in range. */
AW_API aw_status aw_array_take(const aw_array* array, const aw_array* const* indices, size_t count, aw_array** result);
AW_API aw_status aw_array_put(aw_array* array, const aw_array* const* indices, size_t count, const aw_array* values);

/* Element i of a contiguous array becomes start + i * step. */
AW_API aw_status aw_array_fill_range(aw_array* array, const aw_operand* start, const aw_operand* step);

/* Fills a contiguous array from "uniform" in [0, 1), "normal", or for integers "bits". Element i depends on `seed` and
 * `first` + i alone, so every device draws the same numbers. */
AW_API aw_status aw_array_fill_random(aw_array* array, const char* distribution, uint64_t seed, uint64_t first);

/* ---- DLPack ----
 *
 * `tensor` is a DLManagedTensorVersioned if `versioned`, and otherwise a DLManagedTensor. No memory is copied, and no
 * stream is made to wait: see aw_stream_precede. */

AW_API void aw_device_dlpack(const aw_device* device, int32_t* type, int32_t* index);
AW_API aw_status aw_array_to_dlpack(const aw_array* array, int32_t versioned, void** tensor);

/* Takes the tensor over, unless the call fails. `device` is the one that holds its memory. */
AW_API aw_status aw_array_from_dlpack(aw_device* device, void* tensor, int32_t versioned, aw_array** array);

/* The destructor for a Python capsule around such a tensor. */
AW_API void aw_dlpack_capsule_free(void* capsule);

/* ---- The ops of language models ----
 *
 * Results come first, and may be of any float type but float64. Sums are float32. Indices and positions are of any
 * integer type. */

AW_API aw_status aw_op_add(aw_array* out, const aw_array* a, const aw_array* b);

/* Along the last axis of x: the place of the first largest element, and unless `value` is NULL that element. */
AW_API aw_status aw_op_argmax(aw_array* index, aw_array* value, const aw_array* x);

/* out[..., :] = weight[index[...], :] */
AW_API aw_status aw_op_embedding(aw_array* out, const aw_array* index, const aw_array* weight);

/* out [..., n] = x [..., k] weight[n, k]^T + bias [n]. `bias` may be NULL. */
AW_API aw_status aw_op_linear(aw_array* out, const aw_array* x, const aw_array* weight, const aw_array* bias);

/* out = weight * x / sqrt(mean(x^2) + eps), along the last axis. */
AW_API aw_status aw_op_rms_norm(aw_array* out, const aw_array* x, const aw_array* weight, float eps);

/* x: [tokens, heads, d]. Elements j and j + d / 2 are rotated by positions[token] / theta^(2 j / d). */
AW_API aw_status aw_op_rope(aw_array* out, const aw_array* x, const aw_array* positions, float theta);

/* Causal attention of q [L, H, d] over k [S, G, d] and v [S, G, dv], into out [L, H, dv]. The queries are the last L of
 * the S tokens, and H / G heads in a row share a head of k and v. */
AW_API aw_status aw_op_self_attention(aw_array* out, const aw_array* q, const aw_array* k, const aw_array* v,
                                      float scale);

/* out = up * gate * sigmoid(gate) */
AW_API aw_status aw_op_swiglu(aw_array* out, const aw_array* gate, const aw_array* up);

#ifdef __cplusplus
}
#endif

#endif /* ANYWARP_ARRAY_H */
