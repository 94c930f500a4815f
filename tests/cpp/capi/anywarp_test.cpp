#include "anywarp/anywarp.h"

#include <gmock/gmock.h>
#include <poll.h>

#include <cmath>
#include <functional>

#include "support/tiny_model.h"

namespace anywarp::test {
namespace {

using testing::HasSubstr;
using Tokens = std::vector<int32_t>;

class CApi : public testing::Test {
 protected:
  void TearDown() override { aw_model_close(model_); }

  aw_status open(const std::function<void(aw_model_options&)>& change = [](aw_model_options&) {}) {
    aw_model_options options = AW_MODEL_OPTIONS_INIT;
    options.device = "cpu";
    options.random_weights = 1;
    change(options);
    return aw_model_open(tiny_.config().c_str(), &options, &model_);
  }

  // Reads a token at a time.
  std::pair<Tokens, aw_finish> generate(const Tokens& prompt, const aw_sampling& sampling) {
    aw_request* request = nullptr;
    EXPECT_EQ(aw_request_submit(model_, prompt.data(), prompt.size(), &sampling, &request), AW_OK) << aw_last_error();
    Tokens answer;
    aw_finish finish = AW_FINISH_NONE;
    int32_t token = 0;
    size_t count = 0;
    while (finish == AW_FINISH_NONE && aw_request_read(request, -1, &token, 1, &count, &finish) == AW_OK)
      answer.insert(answer.end(), count, token);
    aw_request_free(request);
    return {answer, finish};
  }

  std::string refusal(
      const Tokens& prompt, const std::function<void(aw_sampling&)>& change = [](aw_sampling&) {}) {
    aw_sampling sampling = AW_SAMPLING_INIT;
    change(sampling);
    aw_request* request = nullptr;
    EXPECT_EQ(aw_request_submit(model_, prompt.data(), prompt.size(), &sampling, &request), AW_INVALID_ARGUMENT);
    EXPECT_EQ(request, nullptr);
    return aw_last_error();
  }

  TinyModel tiny_;
  aw_model* model_ = nullptr;
};

TEST_F(CApi, AnAnswerEndsAtAStopTokenOrWithTheContext) {
  ASSERT_EQ(open(), AW_OK) << aw_last_error();
  aw_sampling sampling = AW_SAMPLING_INIT;
  sampling.ignore_eos = 1;
  sampling.max_tokens = 1000;
  const auto [whole, finish] = generate({5, 6, 7}, sampling);
  ASSERT_EQ(whole.size(), TinyModel::kContext - 3);
  EXPECT_EQ(finish, AW_FINISH_LENGTH);
  sampling.stop_token_ids = whole.data();
  sampling.stop_token_count = 1;
  EXPECT_EQ(generate({5, 6, 7}, sampling), std::pair(Tokens{whole[0]}, AW_FINISH_STOP));
}

TEST_F(CApi, BadRequestsAreRefusedByName) {
  ASSERT_EQ(open(), AW_OK);
  EXPECT_THAT(refusal({}), HasSubstr("empty"));
  EXPECT_THAT(refusal({101}), HasSubstr("token id 101"));
  EXPECT_THAT(refusal({-1}), HasSubstr("token id -1"));
  EXPECT_THAT(refusal(Tokens(160)), HasSubstr("160 tokens, but the context holds 160"));
  EXPECT_THAT(refusal({1}, [](aw_sampling& s) { s.temperature = NAN; }), HasSubstr("temperature"));
  EXPECT_THAT(refusal({1}, [](aw_sampling& s) { s.top_p = 0; }), HasSubstr("top_p"));
  EXPECT_THAT(refusal({1}, [](aw_sampling& s) { s.top_k = -2; }), HasSubstr("top_k"));
  EXPECT_THAT(refusal({1}, [](aw_sampling& s) { s.min_p = 2; }), HasSubstr("min_p"));
  EXPECT_THAT(refusal({1}, [](aw_sampling& s) { s.repetition_penalty = 0; }), HasSubstr("repetition_penalty"));
  EXPECT_THAT(refusal({1}, [](aw_sampling& s) { s.presence_penalty = NAN; }), HasSubstr("presence_penalty"));
  EXPECT_THAT(refusal({1}, [](aw_sampling& s) { s.stop_token_count = 1; }), HasSubstr("`stop_token_ids` is NULL"));
  EXPECT_THAT(refusal({1}, [](aw_sampling& s) { s.struct_size = 0; }), HasSubstr("INIT macro"));
  EXPECT_THAT(refusal({1}, [](aw_sampling& s) { s.struct_size += 8; }), HasSubstr("upgrade the library"));
  EXPECT_THAT(refusal({1}, [](aw_sampling& s) { s.top_logprobs = 21; }), HasSubstr("Use 0 to 20"));
  EXPECT_THAT(refusal({1}, [](aw_sampling& s) { s.top_logprobs = 1; }), HasSubstr("needs logprobs"));
  const std::vector<std::pair<std::string, std::vector<aw_logit_bias>>> biases = {
      {"token id 101", {{101, 1}}},
      {"-100 to 100", {{1, NAN}}},
      {"twice", {{1, 1}, {2, 1}, {1, 2}}},
      {"at most 1024", std::vector<aw_logit_bias>(1025)}};
  for (const auto& entry : biases) {
    EXPECT_THAT(refusal({1},
                        [&](aw_sampling& s) {
                          s.logit_bias = entry.second.data();
                          s.logit_bias_count = entry.second.size();
                        }),
                HasSubstr(entry.first));
  }
}

TEST_F(CApi, AWatcherTellsOfEachTokenThatAMaskLetsThrough) {
  ASSERT_EQ(open(), AW_OK);
  aw_sampling sampling = AW_SAMPLING_INIT;
  sampling.constrained = sampling.logprobs = 1;
  const int32_t prompt = 5;
  aw_request* request = nullptr;
  aw_watcher* watcher = nullptr;
  ASSERT_EQ(aw_request_submit(model_, &prompt, 1, &sampling, &request), AW_OK);
  ASSERT_EQ(aw_watcher_create(&watcher), AW_OK);
  ASSERT_EQ(aw_request_watch(request, watcher, 77), AW_OK);
  pollfd readable{.fd = aw_watcher_fd(watcher), .events = POLLIN};
  const auto next_news = [&] {
    uint64_t tags[2] = {};
    EXPECT_EQ(poll(&readable, 1, 60'000), 1);
    EXPECT_EQ(aw_watcher_take(watcher, tags, 2), 1);
    EXPECT_EQ(tags[0], 77);
    EXPECT_EQ(poll(&readable, 1, 0), 0);
    std::pair<int32_t, aw_finish> news{-1, AW_FINISH_NONE};
    size_t count = 0;
    EXPECT_EQ(aw_request_read(request, 0, &news.first, 1, &count, &news.second), AW_OK);
    return news;
  };

  const uint32_t past_the_vocabulary[4] = {0, 0, 0, 1 << 5};
  EXPECT_EQ(aw_request_allow(request, past_the_vocabulary, 4), AW_INVALID_ARGUMENT);
  EXPECT_EQ(aw_request_allow(request, past_the_vocabulary, 3), AW_INVALID_ARGUMENT);
  for (const int32_t token : {33, 34}) {
    const uint32_t mask[4] = {0, 1U << (token - 32)};
    ASSERT_EQ(aw_request_allow(request, mask, 4), AW_OK);
    EXPECT_EQ(next_news(), std::pair(token, AW_FINISH_NONE));
  }
  aw_logprobs logprobs[2];
  EXPECT_EQ(aw_request_logprobs(request, 1, 2, logprobs), AW_INVALID_ARGUMENT);
  ASSERT_EQ(aw_request_logprobs(request, 0, 2, logprobs), AW_OK);
  EXPECT_LT(logprobs[1].logprob, -1) << "the mask's certainty is not the model's";
  aw_request_cancel(request);  // wakes an engine that has nothing else to do
  EXPECT_EQ(next_news(), std::pair(-1, AW_FINISH_CANCELLED));
  aw_watcher_free(watcher);
  aw_request_free(request);
}

TEST_F(CApi, BadOptionsAreRefusedByName) {
  const std::vector<std::pair<std::string, std::function<void(aw_model_options&)>>> cases = {
      {"no device called 'tpu'", [](auto& o) { o.device = "tpu"; }},
      {"no device called 'gpu:x'", [](auto& o) { o.device = "gpu:x"; }},
      {"no device called 'gpu:-1'", [](auto& o) { o.device = "gpu:-1"; }},
      {"sim:gfx928", [](auto& o) { o.device = "sim:z80"; }},
      {"no dtype called 'int4'", [](auto& o) { o.dtype = "int4"; }},
      {"Cannot quantise to 'Q1'", [](auto& o) { o.quantize = "Q1"; }},
      {"threads is -1", [](auto& o) { o.threads = -1; }},
      {"at most 160", [](auto& o) { o.max_model_len = 161; }},
      {"max_num_seqs is 5000", [](auto& o) { o.max_num_seqs = 5000; }},
      {"max_num_batched_tokens is 15", [](auto& o) { o.max_num_batched_tokens = 15; }},
      {"Raise --kv-cache-memory-bytes to 4096", [](auto& o) { o.kv_cache_memory_bytes = 100; }},
      {"gpu_memory_utilization is 90", [](auto& o) { o.gpu_memory_utilization = 90; }}};
  for (const auto& [words, change] : cases) {
    EXPECT_EQ(open(change), AW_INVALID_ARGUMENT) << words;
    EXPECT_THAT(aw_last_error(), HasSubstr(words));
  }
  EXPECT_EQ(aw_model_open(nullptr, nullptr, &model_), AW_INVALID_ARGUMENT);
}

TEST_F(CApi, OptionsOfAnOlderSizeKeepTheirDefaults) {
  const auto older = [](aw_model_options& options) {
    options.struct_size = offsetof(aw_model_options, quantize);
    options.quantize = "beyond the struct";
  };
  ASSERT_EQ(open(older), AW_OK) << aw_last_error();
  aw_sampling sampling = AW_SAMPLING_INIT;
  sampling.struct_size = offsetof(aw_sampling, logit_bias);
  sampling.max_tokens = 1;
  sampling.top_logprobs = 99;
  EXPECT_EQ(generate({5}, sampling).first.size(), 1);
}

TEST_F(CApi, ANamedDeviceNeverFallsBack) {
  EXPECT_EQ(open([](auto& o) { o.device = "nvidia:99"; }), AW_DEVICE_ERROR);
  EXPECT_THAT(aw_last_error(), HasSubstr("nvidia:99 is not available"));
}

TEST_F(CApi, ProgressCanStopALoad) {
  EXPECT_EQ(open([](auto& o) { o.progress = [](uint64_t done, uint64_t, void*) { return int{done > 0}; }; }),
            AW_CANCELLED);
  EXPECT_EQ(model_, nullptr);
}

}  // namespace
}  // namespace anywarp::test
