#include "anywarp/anywarp.h"

#include <cstdlib>
#include <cstring>

#include "capi/guard.h"
#include "capi/reports.h"
#include "core/log.h"
#include "engine/pooling_job.h"

struct aw_model {
  anywarp::Replicas replicas;
};

struct aw_request {
  std::shared_ptr<anywarp::Request> request;
};

struct aw_watcher {
  std::shared_ptr<anywarp::Watcher> watcher = std::make_shared<anywarp::Watcher>();
};

namespace anywarp {
namespace {

static_assert(static_cast<int>(Status::kInternal) == AW_INTERNAL_ERROR);
static_assert(static_cast<int>(Finish::kCancelled) == AW_FINISH_CANCELLED);
static_assert(static_cast<int>(LogLevel::kWarning) == AW_LOG_WARNING);
static_assert(kMaxLogitBiases == AW_MAX_LOGIT_BIASES && kMaxAlternatives == AW_MAX_TOP_LOGPROBS);
static_assert(kMaxTexts == AW_MAX_TEXTS);
static_assert(sizeof(TokenLogprobs) == sizeof(aw_logprobs));

aw_sampling whole_sampling(const aw_sampling* passed) {
  return completed(passed, "sampling", AW_SAMPLING_INIT, offsetof(aw_sampling, logit_bias));
}

Weights::Progress progress_from(aw_progress_callback callback, void* data) {
  return [=](int64_t done, int64_t total) {
    if (callback != nullptr && callback(done, total, data) != 0)
      throw Error(Status::kCancelled, "Stopped by the caller.");
  };
}

std::optional<MpiHandles> mpi_from(const aw_mpi* passed) {
  if (passed == nullptr) return std::nullopt;
  const auto mpi = completed(passed, "mpi", AW_MPI_INIT);
  require(mpi.communicator != 0 && mpi.byte_type != 0 && mpi.float_type != 0 && mpi.sum != 0,
          "`mpi` lacks a handle. Set communicator, byte_type, float_type and sum.");
  return MpiHandles{mpi.library ? mpi.library : "", mpi.communicator, mpi.byte_type, mpi.float_type, mpi.sum};
}

LoadOptions load_options_from(const aw_model_options* passed) {
  if (passed == nullptr) return {};
  const auto options = completed(passed, "options", AW_MODEL_OPTIONS_INIT, offsetof(aw_model_options, quantize));
  LoadOptions loaded{.progress = progress_from(options.progress, options.progress_data), .mpi = mpi_from(options.mpi)};
#define ANYWARP_COPY(type, name, usual) \
  if (options.name != decltype(options.name){}) loaded.name = type(options.name);
  ANYWARP_LOAD_OPTIONS(ANYWARP_COPY)
#undef ANYWARP_COPY
  return loaded;
}

Sampling sampling_from(const aw_sampling* passed, const Engine& engine) {
  if (passed == nullptr) return engine.default_sampling();
  const aw_sampling sampling = whole_sampling(passed);
  std::vector<LogitBias> biases;
  for (const aw_logit_bias& entry : given_array(sampling.logit_bias, sampling.logit_bias_count, "logit_bias"))
    biases.push_back({entry.token, entry.bias});
  const auto stops = given_array(sampling.stop_token_ids, sampling.stop_token_count, "stop_token_ids");
  return {.max_tokens = sampling.max_tokens,
          .temperature = sampling.temperature,
          .top_k = sampling.top_k,
          .top_p = sampling.top_p,
          .min_p = sampling.min_p,
          .repetition_penalty = sampling.repetition_penalty,
          .presence_penalty = sampling.presence_penalty,
          .frequency_penalty = sampling.frequency_penalty,
          .seed = sampling.has_seed != 0 ? std::optional(sampling.seed) : std::nullopt,
          .ignore_eos = sampling.ignore_eos != 0,
          .stop_token_ids = {stops.begin(), stops.end()},
          .logit_bias = std::move(biases),
          .logprobs = sampling.logprobs != 0,
          .top_logprobs = sampling.top_logprobs,
          .constrained = sampling.constrained != 0,
          .min_tokens = sampling.min_tokens,
          .cache_salt = sampling.cache_salt ? sampling.cache_salt : ""};
}

std::vector<ImageInput> images_from(const aw_image* passed, size_t count) {
  std::vector<ImageInput> images;
  for (const aw_image& each : given_array(passed, count, "images")) {
    const auto image = completed(&each, "images", AW_IMAGE_INIT);
    const auto* const digest = reinterpret_cast<const char*>(image.digest);
    images.push_back({given(image.pixels, "pixels"), image.width, image.height, image.position,
                      digest != nullptr ? std::string_view(digest, AW_IMAGE_DIGEST_BYTES) : ""});
  }
  return images;
}

aw_status submit_texts(aw_model* model, Task task, const aw_texts* passed, aw_request** request) {
  return guarded([&] {
    *given(request, "request") = nullptr;
    const auto texts = completed(passed, "texts", AW_TEXTS_INIT);
    const Texts read{given(texts.tokens, "tokens"), given_array(texts.lengths, texts.count, "lengths"),
                     texts.document_lengths, texts.cache_salt ? texts.cache_salt : ""};
    const auto make_job = [&](Engine& engine) { return make_pooling_job(engine.model(), task, read); };
    *request = new aw_request{given(model, "model")->replicas.submit({}, std::nullopt, make_job)};
  });
}

}  // namespace
}  // namespace anywarp

using namespace anywarp;

const char* aw_version() { return AW_VERSION; }
const char* aw_last_error() { return last_error.c_str(); }
void aw_string_free(char* string) { std::free(string); }

void aw_set_log_callback(aw_log_callback callback, aw_log_level least, void* user_data) {
  guarded([&] {
    const LogSink sink = [=](LogLevel level, const std::string& message) {
      callback(static_cast<aw_log_level>(level), message.c_str(), user_data);
    };
    set_log_sink(callback == nullptr ? nullptr : sink, static_cast<LogLevel>(least));
  });
}

aw_status aw_devices_json(char** json) {
  return guarded([&] { return_string(json, devices_json()); });
}

aw_status aw_model_inspect_json(const char* path, int32_t config_only, char** json) {
  return guarded([&] {
    return_string(json, files_json(check_and_open(given(path, "path"), {.random_weights = config_only != 0})));
  });
}

aw_status aw_model_check_json(const char* path, const aw_model_options* options, char** json) {
  return guarded(
      [&] { return_string(json, files_json(check_and_open(given(path, "path"), load_options_from(options)))); });
}

aw_status aw_model_metadata_json(const char* path, char** json) {
  return guarded([&] {
    const std::string metadata = open_model(given(path, "path")).checkpoint->metadata_json();
    return_string(json, metadata.empty() ? "{}" : metadata);
  });
}

aw_status aw_model_open(const char* path, const aw_model_options* options, aw_model** model) {
  return guarded([&] {
    *given(model, "model") = nullptr;
    *model = new aw_model{{given(path, "path"), load_options_from(options)}};
  });
}

aw_status aw_model_follow(const char* path, const aw_model_options* options) {
  return guarded([&] { follow_job(given(path, "path"), load_options_from(options)); });
}

void aw_model_close(aw_model* model) { delete model; }

aw_status aw_model_info_json(const aw_model* model, char** json) {
  return guarded([&] { return_string(json, model_json(given(model, "model")->replicas)); });
}

aw_status aw_model_stats_json(const aw_model* model, char** json) {
  return guarded([&] { return_string(json, stats_json(given(model, "model")->replicas)); });
}

int32_t aw_model_vocab_size(const aw_model* model) {
  return model ? model->replicas.first().model().config().vocab_size : 0;
}

aw_status aw_model_logits(aw_model* model, const int32_t* tokens, size_t count, size_t prompt_count, float* logits) {
  return aw_model_logits_with_images(model, tokens, count, prompt_count, nullptr, 0, logits);
}

aw_status aw_model_logits_with_images(aw_model* model, const int32_t* tokens, size_t count, size_t prompt_count,
                                      const aw_image* images, size_t image_count, float* logits) {
  return guarded([&] {
    const auto prompt = given_array(tokens, count, "tokens");
    given(model, "model")
        ->replicas.idlest(prompt)
        .logits(prompt, prompt_count, given_array(logits, count, "logits").data(), images_from(images, image_count));
  });
}

aw_status aw_model_default_sampling(const aw_model* model, aw_sampling* sampling) {
  return guarded([&] {
    whole_sampling(sampling);
    const Sampling defaults = given(model, "model")->replicas.first().default_sampling();
    sampling->temperature = defaults.temperature;
    sampling->top_k = defaults.top_k;
    sampling->top_p = defaults.top_p;
    sampling->min_p = defaults.min_p;
    sampling->repetition_penalty = defaults.repetition_penalty;
    sampling->presence_penalty = defaults.presence_penalty;
    sampling->frequency_penalty = defaults.frequency_penalty;
  });
}

aw_status aw_request_submit(aw_model* model, const int32_t* prompt, size_t count, const aw_sampling* sampling,
                            aw_request** request) {
  return aw_request_submit_with_images(model, prompt, count, nullptr, 0, sampling, request);
}

aw_status aw_request_submit_with_images(aw_model* model, const int32_t* prompt, size_t count, const aw_image* images,
                                        size_t image_count, const aw_sampling* sampling, aw_request** request) {
  return guarded([&] {
    *given(request, "request") = nullptr;
    Replicas& replicas = given(model, "model")->replicas;
    const auto tokens = given_array(prompt, count, "prompt");
    const Sampling settings = sampling_from(sampling, replicas.first());
    const auto make_job = [&](Engine& engine) {
      Job job = engine.make_job(tokens, settings);
      job.images = engine.place_images(job.prompt, images_from(images, image_count), job.cache_salt);
      return job;
    };
    *request = new aw_request{replicas.submit(tokens, settings.cache_salt, make_job)};
  });
}

aw_status aw_request_score(aw_model* model, const int32_t* tokens, size_t count, int32_t top_logprobs,
                           aw_request** request) {
  return guarded([&] {
    *given(request, "request") = nullptr;
    const auto scored = given_array(tokens, count, "tokens");
    const auto make_job = [&](Engine& engine) { return engine.make_scoring_job(scored, top_logprobs); };
    *request = new aw_request{given(model, "model")->replicas.submit(scored, std::nullopt, make_job)};
  });
}

aw_status aw_request_embed(aw_model* model, const aw_texts* texts, aw_request** request) {
  return submit_texts(model, Task::kEmbed, texts, request);
}

aw_status aw_request_rerank(aw_model* model, const aw_texts* texts, aw_request** request) {
  return submit_texts(model, Task::kRerank, texts, request);
}

aw_status aw_request_results(aw_request* request, float* values, size_t count) {
  return guarded([&] { given(request, "request")->request->pooled(given_array(values, count, "values")); });
}

aw_status aw_request_read(aw_request* request, int32_t timeout_ms, int32_t* tokens, size_t capacity, size_t* count,
                          aw_finish* finish) {
  return guarded([&] {
    *given(count, "count") = 0;
    *given(finish, "finish") = AW_FINISH_NONE;
    const Request::News news =
        given(request, "request")->request->read(given_array(tokens, capacity, "tokens"), timeout_ms);
    *count = news.count;
    *finish = static_cast<aw_finish>(news.finish);
  });
}

aw_status aw_request_logprobs(aw_request* request, size_t first, size_t count, aw_logprobs* logprobs) {
  return guarded([&] {
    given(request, "request")
        ->request->logprobs(first, given_array(reinterpret_cast<TokenLogprobs*>(logprobs), count, "logprobs"));
  });
}

aw_status aw_request_allow(aw_request* request, const uint32_t* mask, size_t words) {
  return guarded([&] { given(request, "request")->request->allow(given_array(mask, words, "mask")); });
}

size_t aw_request_cached_tokens(const aw_request* request) { return request ? request->request->cached_tokens() : 0; }

void aw_request_cancel(aw_request* request) {
  if (request != nullptr) request->request->cancel();
}

void aw_request_free(aw_request* request) {
  aw_request_cancel(request);
  delete request;
}

aw_status aw_watcher_create(aw_watcher** watcher) {
  return guarded([&] {
    *given(watcher, "watcher") = nullptr;
    *watcher = new aw_watcher;
  });
}

int aw_watcher_fd(const aw_watcher* watcher) { return watcher ? watcher->watcher->descriptor() : -1; }

aw_status aw_request_watch(aw_request* request, aw_watcher* watcher, uint64_t tag) {
  return guarded([&] { given(request, "request")->request->watch(given(watcher, "watcher")->watcher, tag); });
}

size_t aw_watcher_take(aw_watcher* watcher, uint64_t* tags, size_t capacity) {
  return watcher && tags ? watcher->watcher->take({tags, capacity}) : 0;
}

void aw_watcher_free(aw_watcher* watcher) { delete watcher; }

aw_status aw_model_bench_json(aw_model* model, const aw_bench_options* options, char** json) {
  return guarded([&] {
    Engine& engine = given(model, "model")->replicas.first();
    require(model->replicas.engines().size() == 1, "The benchmark measures one replica. Leave data_parallel_size out.");
    const auto asked = completed(options, "options", AW_BENCH_OPTIONS_INIT, offsetof(aw_bench_options, drafts));
    const BenchOptions resolved{.prompt_tokens = asked.prompt_tokens,
                                .decode_steps = asked.decode_steps,
                                .batch = asked.batch,
                                .depth = asked.depth,
                                .repetitions = asked.repetitions,
                                .drafts = asked.drafts,
                                .sampling = sampling_from(asked.sampling, engine),
                                .progress = progress_from(asked.progress, asked.progress_data)};
    return_string(json, bench_json(engine.model(), resolved, bench(engine, resolved)));
  });
}

aw_status aw_quantize_json(const char* model, const char* out, const char* metadata, const aw_model_options* options,
                           char** json) {
  return guarded([&] {
    given(json, "json");
    return_string(json, written_json(quantize_model(given(model, "model"), given(out, "out"), metadata ? metadata : "",
                                                    load_options_from(options))));
  });
}

aw_status aw_doctor_json(const char* model, const aw_model_options* options, char** json) {
  return guarded([&] {
    return_string(given(json, "json"), doctor_json(doctor::examine(model ? model : "", load_options_from(options))));
  });
}

aw_status aw_compile_json(const char* model, const char* architecture, const aw_model_options* options, char** json) {
  return guarded([&] {
    given(json, "json");
    return_string(json, compile_json(precompile(given(model, "model"), given(architecture, "architecture"),
                                                load_options_from(options))));
  });
}

aw_status aw_plan_json(const char* model, const char* architecture, int64_t gpu_bytes, int64_t host_bytes,
                       const aw_model_options* options, char** json) {
  return guarded([&] {
    require(gpu_bytes > 0 && host_bytes > 0, "A plan needs the memory of the card and of the host, both above 0.");
    const LoadOptions loading = load_options_from(options);
    check_options(loading);
    const int64_t host_share = host_bytes / loading.data_parallel_size;
    const Memories memories{{.total = gpu_bytes, .available = gpu_bytes},
                            {.total = host_share, .available = host_share}};
    return_string(given(json, "json"),
                  plan_json(plan_model(given(model, "model"), given(architecture, "architecture"), loading, memories)));
  });
}
