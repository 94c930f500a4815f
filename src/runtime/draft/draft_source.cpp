#include "runtime/draft/draft_source.h"

#include <array>

#include "models/assistant.h"
#include "runtime/load_options.h"

namespace anywarp {
namespace {

// The most drafts by default. Those from the context cost nothing to make, and a long match holds for many tokens.
constexpr int kContextDrafts = 11;
constexpr int kNetworkDrafts = 5;

int most_drafts_of(const LoadOptions& options, int usual) {
  return options.num_speculative_tokens > 0 ? options.num_speculative_tokens : usual;
}

DraftSource open_draft_files(const Model& model, const LoadOptions& options) {
  const fs::path path = options.speculative;
  std::error_code ignored;
  require(fs::exists(path, ignored),
          "speculative is '{}', but there is no such path. Use auto, off, ngram, mtp, or the path of a smaller model, "
          "an assistant or an EAGLE-3 head.",
          options.speculative);
  DraftSource source{DraftSource::kEagle3, most_drafts_of(options, kNetworkDrafts)};
  if (std::optional<Assistant> assistant = open_assistant(path, model.config, options.random_weights)) {
    require(options.pipeline_parallel_size == 1,
            "An assistant reads the caches of the model's last layers, so it cannot draft for a pipeline. Use "
            "--tensor-parallel-size, or --speculative auto.");
    source.kind = DraftSource::kAssistant;
    source.assistant = std::make_shared<Assistant>(std::move(*assistant));
    return source;
  }
  const bool is_lone_config = options.random_weights && fs::is_regular_file(path, ignored);
  if (std::optional<Eagle3> head = is_lone_config ? std::nullopt : open_eagle3(path, model.config)) {
    source.eagle3 = std::make_shared<Eagle3>(std::move(*head));
    return source;
  }
  source.kind = DraftSource::kModel;
  source.model = std::make_shared<Model>(options.random_weights ? random_model(path) : open_model(path));
  require(source.model->config.vocab_size == model.config.vocab_size,
          "The draft model {} has a vocabulary of {} tokens, but the model's has {}. Use one with the same vocabulary.",
          options.speculative, source.model->config.vocab_size, model.config.vocab_size);
  return source;
}

}  // namespace

DraftSource DraftSource::context(const LoadOptions& options) {
  return {kContext, most_drafts_of(options, kContextDrafts)};
}

std::string_view DraftSource::name() const {
  return std::array{"off", "ngram", "mtp", "draft_model", "eagle3", "assistant"}[kind];
}

DraftSource open_draft_source(const Model& model, const LoadOptions& options) {
  const std::string& choice = options.speculative;
  const bool stores_head = model.config.mtp_layer && model.checkpoint->has(mtp_tensor_name(model.config));
  if (choice == "off" || (choice == "auto" && model.config.pooling)) return {};
  require(!model.config.pooling, "speculative is '{}', but this model generates no text. Leave it out.", choice);
  if (choice == "ngram" || (choice == "auto" && !stores_head)) return DraftSource::context(options);
  if (choice != "auto" && choice != "mtp") return open_draft_files(model, options);
  require(stores_head || (model.config.mtp_layer && options.random_weights),
          "speculative is mtp, but {}. Use auto, which then drafts from the context.",
          model.config.mtp_layer ? "the model's files lack its draft head" : "this model has no draft head");
  return {DraftSource::kMtp, most_drafts_of(options, kNetworkDrafts), /*optional=*/choice == "auto"};
}

}  // namespace anywarp
