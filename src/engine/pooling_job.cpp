#include "engine/pooling_job.h"

#include <array>

namespace anywarp {

void check_task(const ModelConfig& config, Task task) {
  constexpr std::array kDoes = {"generate text", "embed", "rerank"};
  constexpr std::array kIs = {"a language model", "an embedder", "a reranker"};
  const auto wanted = static_cast<size_t>(task);
  if (config.task() != task)
    throw Error(Status::kUnsupported, "This model is {}, and cannot {}. Load {} for that.",
                kIs.at(static_cast<size_t>(config.task())), kDoes.at(wanted), kIs.at(wanted));
}

Job make_pooling_job(const LoadedModel& model, Task task, const Texts& texts) {
  const ModelConfig& config = model.config();
  check_task(config, task);
  require(!texts.lengths.empty() && texts.lengths.size() <= kMaxTexts, "A request has {} texts. Give 1 to {}.",
          texts.lengths.size(), kMaxTexts);
  Job job{.output = Job::Output::kPooled,
          .cache_salt = texts.cache_salt,
          .reuse_prefix = !config.encoder,
          .pooled_width = config.pooled_width(),
          .whole = config.encoder.has_value()};
  const int context = model.limits.positions;
  for (size_t index = 0; index < texts.lengths.size(); ++index) {
    const int count = texts.lengths[index];
    const int document = texts.document_lengths != nullptr ? texts.document_lengths[index] : 0;
    require(count > 0, "Text {} has {} tokens. Give at least one.", index, count);
    require(count <= context, "Text {} has {} tokens, but the model takes {}. Shorten it{}.", index, count, context,
            context < config.max_positions ? ", or raise --max-model-len" : "");
    require(document >= 0 && document <= count, "The document of text {} has {} tokens, but the whole text has {}.",
            index, document, count);
    const std::span tokens(texts.tokens + job.prompt.size(), count);
    for (const int32_t id : tokens)
      require(id >= 0 && id < config.vocab_size, "The token id {} of text {} is outside the vocabulary. Use 0 to {}.",
              id, index, config.vocab_size - 1);
    job.texts.push_back({job.prompt.size(), count, document});
    job.prompt.insert(job.prompt.end(), tokens.begin(), tokens.end());
  }
  return job;
}

}  // namespace anywarp
