#pragma once

#include "core/system.h"

namespace anywarp::test {

// A config to open with random weights.
class TinyModel {
 public:
  static constexpr int kVocabulary = 101;
  static constexpr int kContext = 160;
  static constexpr int kPageBytes = 2 * 2 * 16 * 32 * 4;  // in float32

  TinyModel() {
    write_file_atomically(config(), R"({"model_type": "qwen3", "vocab_size": 101, "hidden_size": 36, "head_dim": 16,
        "intermediate_size": 52, "num_hidden_layers": 2, "num_attention_heads": 3, "num_key_value_heads": 1,
        "max_position_embeddings": 160, "tie_word_embeddings": true, "eos_token_id": 100})");
  }

  fs::path config() const { return folder_.path() / "tiny.json"; }

 private:
  TemporaryFolder folder_;
};

}  // namespace anywarp::test
