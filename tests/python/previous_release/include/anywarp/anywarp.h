/* The C API of anywarp: token ids in, token ids out.
 *
 * Every function may be called from any thread. One that can fail returns an aw_status, and aw_last_error() then
 * gives the cause and the remedy. The library never prints and never exits.
 *
 * Structs begin with their own size and only ever grow at the end, so a program keeps working with later releases.
 * Fill them with their init macro, then change the fields you care about.
 */
#ifndef ANYWARP_ANYWARP_H
#define ANYWARP_ANYWARP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define AW_API __attribute__((visibility("default")))

typedef enum aw_status {
  AW_OK = 0,
  AW_INVALID_ARGUMENT = 1, /* an option, a setting or a prompt is out of range */
  AW_BAD_MODEL = 2,        /* a model's files are missing, damaged or contradict each other */
  AW_UNSUPPORTED = 3,      /* the model is sound, but uses something that anywarp does not run */
  AW_OUT_OF_MEMORY = 4,
  AW_DEVICE_ERROR = 5,  /* a device, its driver or its compiler is absent or failed */
  AW_NUMERIC_ERROR = 6, /* the logits were not finite */
  AW_CANCELLED = 7,     /* a progress callback asked to stop, or the model was closed */
  AW_INTERNAL_ERROR = 8
} aw_status;

AW_API const char* aw_version(void);

/* The message of this thread's last failed call. Valid until its next failed call. */
AW_API const char* aw_last_error(void);

/* Frees a string that a function returned through a `char**`. */
AW_API void aw_string_free(char* string);

typedef enum aw_log_level { AW_LOG_DEBUG = 0, AW_LOG_INFO = 1, AW_LOG_WARNING = 2 } aw_log_level;

/* Called from any of the library's threads, one call at a time. It must not call the library. */
typedef void (*aw_log_callback)(aw_log_level level, const char* message, void* user_data);

/* Sends messages of `least` and above to `callback`. NULL, the default, drops them all. */
AW_API void aw_set_log_callback(aw_log_callback callback, aw_log_level least, void* user_data);

/* What this machine can run on, as JSON:
 *   {"devices": [{"id": "nvidia:0", "kind": "cpu" or "gpu", "name", "architecture", "memory_bytes",
 *                 "threads", "features" (CPU), "warp_size", "cores", "shared_bytes", "pci_bus", "pci_id", "driver",
 *                 "driver_version", "compilers", "blas" (GPU), "problem" (only if it cannot be used)}],
 *    "absent": [{"vendor", "reason"}], "oldest_toolkits": {vendor: name}, "simulators": ["sim:sm_90", ...],
 *    "pci": [{"bus", "id", "kernel_driver"}] (the display and compute cards on the bus, with or without a driver)}
 */
AW_API aw_status aw_devices_json(char** json);

/* ---- Models ---- */

typedef struct aw_model aw_model;

/* Reports bytes of weights loaded, on the thread that called aw_model_open. Return nonzero to give up. */
typedef int (*aw_progress_callback)(uint64_t done, uint64_t total, void* user_data);

/* The MPI job whose processes are a model's ranks. Handles are cast, as in (uintptr_t)MPI_FLOAT, so that one build
 * serves every MPI 3 library. The caller has initialised MPI with MPI_THREAD_MULTIPLE, or with MPI_THREAD_SERIALIZED
 * if it makes no calls itself meanwhile. After a failure it should call MPI_Abort. */
typedef struct aw_mpi {
  size_t struct_size;
  const char* library;    /* a shared object that is or that links the MPI library; NULL: the program itself does */
  uintptr_t communicator; /* for this model alone */
  uintptr_t byte_type;    /* MPI_BYTE */
  uintptr_t float_type;   /* MPI_FLOAT */
  uintptr_t sum;          /* MPI_SUM */
} aw_mpi;

#define AW_MPI_INIT \
  { sizeof(aw_mpi), NULL, 0, 0, 0, 0 }

typedef struct aw_model_options {
  size_t struct_size;
  const char* device;           /* "auto" (or NULL), "cpu", "gpu[:N]", "<vendor>[:N]", "sim:ARCH" */
  const char* dtype;            /* "auto" (or NULL: the checkpoint's own), "float32", "float16", "bfloat16" */
  int32_t threads;              /* 0: the least of cores, affinity and container quota */
  int32_t max_model_len;        /* prompt plus answer; 0: the model's limit, or what fits in memory if that is less */
  int32_t max_num_seqs;         /* requests that run at once; 0: 16 */
  float gpu_memory_utilization; /* the share of the card to stay within; 0: 0.9 */
  int32_t random_weights;       /* nonzero: read only the config, which may then be a lone file of any name */
  aw_progress_callback progress;
  void* progress_data;
  const char* quantize;          /* NULL, or a mix to quantise to at load: "Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0" */
  int64_t kv_cache_memory_bytes; /* 0: what max_num_seqs whole contexts need, or what fits */
  int32_t max_num_batched_tokens; /* lowers the tokens of one step (4,096 on a GPU, 256 on the CPU); 0: does not */
  const char* experts; /* where routed experts lie: "auto" (or NULL: on the card as far as they fit), "cpu", "gpu" */
  /* The ranks that the model is split among; 0: 1. `device` may then be a list, with commas between. */
  int32_t tensor_parallel_size;
  const aw_mpi* mpi; /* NULL: the ranks are threads of this process */
} aw_model_options;

#define AW_MODEL_OPTIONS_INIT \
  { sizeof(aw_model_options), NULL, NULL, 0, 0, 0, 0.0f, 0, NULL, NULL, NULL, 0, 0, NULL, 0, NULL }

/* Checks a model's files without loading it, and returns {"architecture", "folder", "file", "vocab_size",
 * "max_positions"}. "file" is a GGUF model's first part, and null for any other model. If `config_only` is nonzero,
 * `path` may be a lone config, so that a model can be refused before its weights are downloaded. */
AW_API aw_status aw_model_inspect_json(const char* path, int32_t config_only, char** json);

/* A GGUF model's keys under "tokenizer." and "general.", as one flat JSON object with arrays whole. Invalid UTF-8
 * becomes U+FFFD. For any other model the object is empty. */
AW_API aw_status aw_model_metadata_json(const char* path, char** json);

/* `path` is a Hugging Face folder, a file in one, a GGUF file or its folder. `options` may be NULL. */
AW_API aw_status aw_model_open(const char* path, const aw_model_options* options, aw_model** model);

/* What the other processes of an MPI job call when rank 0 calls aw_model_open, with the same model and options. It
 * returns when rank 0 has closed the model, or when a rank has failed or stalled. */
AW_API aw_status aw_model_follow(const char* path, const aw_model_options* options);

/* Unfinished requests fail with AW_CANCELLED; their handles stay valid until freed. No other call on `model` itself
 * may be under way. */
AW_API void aw_model_close(aw_model* model);

/* What was loaded and where, as JSON:
 *   {"architecture", "folder", "file", "device", "device_name", "device_reason", "dtype", "vocab_size",
 *    "quantization" (the type that holds the most quantised weights, or null),
 *    "max_model_len", "max_num_seqs", "eos_token_ids", "parameters", "weight_bytes", "cache_bytes", "cache_tokens",
 *    "scratch_bytes", "kernels_compiled", "kernels_cached", "load_s",
 *    "streamed_from" (the fewest tokens of a step that brings the host's experts to the card, or null),
 *    "ranks": [{"host", "device", "weight_bytes", "cache_bytes"}], "collectives" ("host", or a library's name): both
 *    null with one rank. With several, the other keys describe rank 0,
 *    "placement": {"device": {"layers", "experts", "expert_bytes", "other_weight_bytes", "cache_bytes",
 *                             "scratch_bytes"},
 *                  "host": the same for what a card leaves to the CPU, or null}}
 */
AW_API aw_status aw_model_info_json(const aw_model* model, char** json);

/* What the model is doing, as JSON:
 *   {"running", "waiting" (requests), "cache_usage" (the share that they hold), "preemptions", "steps" (both so far),
 *    "failure" (null, or why it has stopped: after a device's fault every request fails)}
 */
AW_API aw_status aw_model_stats_json(const aw_model* model, char** json);

AW_API int32_t aw_model_vocab_size(const aw_model* model);

/* Writes float32 logits, [count, vocab_size]. The first `prompt_count` tokens run as a prompt and the rest one at a
 * time through the cache, as in generation. */
AW_API aw_status aw_model_logits(aw_model* model, const int32_t* tokens, size_t count, size_t prompt_count,
                                 float* logits);

/* ---- Generation ---- */

#define AW_MAX_LOGIT_BIASES 1024
#define AW_MAX_TOP_LOGPROBS 20

typedef struct aw_logit_bias {
  int32_t token;
  float bias; /* in [-100, 100]; added to the logit before the penalties */
} aw_logit_bias;

typedef struct aw_sampling {
  size_t struct_size;
  int32_t max_tokens;       /* 0: until an end token, or the end of the context */
  float temperature;        /* 0: greedy */
  int32_t top_k;            /* 0 or -1: off */
  float top_p;              /* in (0, 1]; 1: off */
  float min_p;              /* in [0, 1]; 0: off */
  float repetition_penalty; /* above 0; 1: off. Counts the prompt and the answer */
  float presence_penalty;   /* in [-2, 2]. Counts the answer only */
  float frequency_penalty;  /* in [-2, 2]. Counts the answer only */
  int32_t has_seed;         /* 0: a fresh seed for each request */
  int32_t ignore_eos;       /* nonzero: the model's end tokens do not stop the answer; stop_token_ids still do */
  uint64_t seed;
  const int32_t* stop_token_ids;
  size_t stop_token_count;
  const aw_logit_bias* logit_bias; /* each token at most once */
  size_t logit_bias_count;
  int32_t logprobs;     /* nonzero: keep them for aw_request_logprobs */
  int32_t top_logprobs; /* and those of this many of the likeliest tokens */
  int32_t constrained;  /* nonzero: each token waits for aw_request_allow, while other requests go on */
} aw_sampling;

/* Greedy, with no limit. */
#define AW_SAMPLING_INIT \
  { sizeof(aw_sampling), 0, 0.0f, 0, 1.0f, 0.0f, 1.0f, 0.0f, 0.0f, 0, 0, 0, NULL, 0, NULL, 0, 0, 0, 0 }

/* Overwrites an initialised `sampling` with the settings of the model's generation_config.json. */
AW_API aw_status aw_model_default_sampling(const aw_model* model, aw_sampling* sampling);

typedef struct aw_request aw_request;

typedef enum aw_finish {
  AW_FINISH_NONE = 0,   /* more tokens will come */
  AW_FINISH_STOP = 1,   /* the last token is an end token */
  AW_FINISH_LENGTH = 2, /* max_tokens, or the end of the context */
  AW_FINISH_CANCELLED = 3
} aw_finish;

/* Queues a prompt and returns at once; requests in flight are batched. NULL `sampling` means the model's defaults. */
AW_API aw_status aw_request_submit(aw_model* model, const int32_t* prompt, size_t count, const aw_sampling* sampling,
                                   aw_request** request);

/* Queues a request that generates nothing. Its tokens are those given, from the second on, each with its logprobs. */
AW_API aw_status aw_request_score(aw_model* model, const int32_t* tokens, size_t count, int32_t top_logprobs,
                                  aw_request** request);

/* Waits up to `timeout_ms` (negative: without limit) for news, then takes up to `capacity` new tokens. `finish` stays
 * AW_FINISH_NONE until the last token is taken. A failed request gives its tokens first and then its error. */
AW_API aw_status aw_request_read(aw_request* request, int32_t timeout_ms, int32_t* tokens, size_t capacity,
                                 size_t* count, aw_finish* finish);

/* Natural logarithms of the model's own probabilities: before biases, penalties, masks, temperature and filters. */
typedef struct aw_logprobs {
  float logprob;
  int32_t top_tokens[AW_MAX_TOP_LOGPROBS]; /* the likeliest first; -1 past those asked for */
  float top_logprobs[AW_MAX_TOP_LOGPROBS];
} aw_logprobs;

/* Copies those of `count` tokens that have been read, from number `first` on. */
AW_API aw_status aw_request_logprobs(aw_request* request, size_t first, size_t count, aw_logprobs* logprobs);

/* Gives a constrained request the mask of its next token that has none: (vocab_size + 31) / 32 words, where bit
 * t % 32 of word t / 32 is set if token t may be drawn. Give one at the start, and one after each token read. */
AW_API aw_status aw_request_allow(aw_request* request, const uint32_t* mask, size_t words);

/* How many of the prompt's tokens were found in the cache. Known once the first token has come. */
AW_API size_t aw_request_cached_tokens(const aw_request* request);

/* Stops the request within a step. */
AW_API void aw_request_cancel(aw_request* request);

/* Cancels the request if it still runs, and frees the handle. */
AW_API void aw_request_free(aw_request* request);

/* ---- Many requests on one event loop ---- */

typedef struct aw_watcher aw_watcher;

AW_API aw_status aw_watcher_create(aw_watcher** watcher);

/* For poll() and the like: readable while there are tags to take. Do not read or close it. */
AW_API int aw_watcher_fd(const aw_watcher* watcher);

/* From now on, `tag` can be taken from the watcher whenever the request has something new to read. */
AW_API aw_status aw_request_watch(aw_request* request, aw_watcher* watcher, uint64_t tag);

/* Takes up to `capacity` tags without waiting, and returns how many. Read each one's request until it gives nothing.
 * A tag may come once more after its request was freed. */
AW_API size_t aw_watcher_take(aw_watcher* watcher, uint64_t* tags, size_t capacity);

/* Requests that it watches may live on. */
AW_API void aw_watcher_free(aw_watcher* watcher);

/* ---- Measuring ---- */

typedef struct aw_bench_options {
  size_t struct_size;
  int32_t prompt_tokens;         /* 0 skips prefill */
  int32_t decode_steps;          /* 0 skips decode */
  int32_t batch;                 /* sequences that decode together; at most max_num_seqs */
  int32_t depth;                 /* tokens that each holds before decode is timed */
  int32_t repetitions;           /* the median is reported, after one more run as a warm-up */
  const aw_sampling* sampling;   /* NULL: the model's defaults. Limits and end tokens are ignored */
  aw_progress_callback progress; /* runs done of all; also called a few times a second, so that it can give up */
  void* progress_data;
} aw_bench_options;

#define AW_BENCH_OPTIONS_INIT \
  { sizeof(aw_bench_options), 512, 128, 1, 0, 3, NULL, NULL, NULL }

/* Times requests of random tokens. The context must hold prompt_tokens + 1, and max(depth, 1) + decode_steps + 1.
 * A part that was skipped is null:
 *   {"prefill_tokens_per_s", "decode_tokens_per_s", "bytes_per_token", "read_bytes_per_s", "load_s", "device",
 *    "device_name", "dtype", "prompt_tokens", "decode_steps", "batch", "depth", "weight_bytes", "cache_bytes",
 *    "quantization", "peak_host_bytes", "device_bytes_in_use" (null on the CPU),
 *    "host_bytes_per_token", "host_read_bytes_per_s" (null unless the model is split between a card and the host)}
 */
AW_API aw_status aw_model_bench_json(aw_model* model, const aw_bench_options* options, char** json);

/* ---- Writing ---- */

/* Writes `model` as the GGUF file `out`, in the mix that options->quantize names; of the other options, threads,
 * random_weights and progress (bytes written) count. `out` must not exist, and appears only once it is whole. A disk
 * without room is AW_OUT_OF_MEMORY. `metadata` is NULL, or a JSON object of keys under "tokenizer." and "general." as
 * aw_model_metadata_json gives them; without a tokenizer there, the file takes token ids only. Returns
 *   {"bytes", "parameters", "tensors": {type: how many}}
 */
AW_API aw_status aw_quantize_json(const char* model, const char* out, const char* metadata,
                                  const aw_model_options* options, char** json);

/* ---- Checking and preparing a device ---- */

/* Proves the options' device afresh, checks every op and a built-in model against the CPU, and measures bandwidth.
 * Given a `model`, which may be NULL, it compares that layer by layer too. A disagreement is a result, not an error:
 *   {"device", "device_name", "passed", "compiler", "fast_paths": [name], "switched_off": {name: why},
 *    "checks": [{"name", "dtype", "error", "bound", "passed", "failure"}], "model": [the same],
 *    "first_disagreement" (a name in "model", or null), "read_bytes_per_s" (null on a simulator)}
 * The progress callback hears parts done. */
AW_API aw_status aw_doctor_json(const char* model, const aw_model_options* options, char** json);

/* Compiles a model's kernels into the cache, for an architecture such as "gfx942" or "hygon:gfx906". It needs only the
 * config and the vendor's compiler. What the compiler does not tell is null:
 *   {"vendor", "architecture", "warp_size", "compiler", "compiled" (how many were not yet cached),
 *    "kernels": [{"name", "constants", "decode", "threads", "registers", "spill_bytes", "shared_bytes"}]}
 * The progress callback hears kernels done. */
AW_API aw_status aw_compile_json(const char* model, const char* architecture, const aw_model_options* options,
                                 char** json);

/* Where the model would go on a card of that architecture and memory, and a host with that much free. It needs neither
 * weights nor a card, and fails as aw_model_open would if there is no room. The keys are as in aw_model_info_json:
 *   {"architecture", "dtype", "quantization", "parameters", "max_model_len", "cache_tokens", "placement"}
 */
AW_API aw_status aw_plan_json(const char* model, const char* architecture, int64_t gpu_bytes, int64_t host_bytes,
                              const aw_model_options* options, char** json);

#ifdef __cplusplus
}
#endif

#endif
