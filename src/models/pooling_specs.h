// Models that read a text and give a vector or a score, rather than the next token.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "ops/rows/gelu.h"

namespace anywarp {

enum class Task { kGenerate, kEmbed, kRerank };

// Layers without a mask or a cache: x = norm(x + attention(x)), and then x = norm(x + mlp(x)). Positions are learned.
struct EncoderSpec {
  int heads = 0;
  int mlp_width = 0;
  int positions = 0;    // rows of their table
  int token_types = 0;  // the second, if there is one, marks the document of a pair
  float layer_norm_eps = 0;
  ops::Gelu gelu = ops::Gelu::kExact;
};

// How the last hidden states of a text become its embedding, or a reranker's score.
struct PoolingSpec {
  enum class Rows { kFirst, kMean, kLast };
  // A score is the sigmoid of this.
  enum class Logit {
    kNone,        // the model is an embedder
    kLinear,      // score(x)
    kTanh,        // score(tanh(pooler(x)))
    kYesAndNo,    // the first output of score(x), minus the second
    kVocabulary,  // the language model's logit of `yes`, minus that of `no` if there is one
  };

  bool reranks() const { return logit != Logit::kNone; }

  Rows rows = Rows::kMean;
  Logit logit = Logit::kNone;
  bool normalize = false;  // an embedding is scaled to length 1
  int yes = 0;
  std::optional<int> no;
  int usual_positions = 0;  // the longest text by default, if the model was trained on less than it has room for

  // For whoever tokenizes. A prompt is put before a text, or is a reranker's instruction.
  std::map<std::string, std::string> prompts;
  std::optional<std::string> default_prompt;  // the name of one
  bool lowercase = false;
};

// Layers ask for the tensors of these modules by these names.
constexpr const char* kPoolerModule = "pooler";
constexpr const char* kScoreModule = "score";

}  // namespace anywarp
