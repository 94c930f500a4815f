// What the families with sparse attention or several residual streams read alike, from both kinds of config.
#pragma once

#include "models/config/gguf.h"

namespace anywarp {

// The keys that hold an indexer's sizes.
struct IndexerKeys {
  Json heads;
  Json dim;
  Json budget;
};

// An absent key has the value in `usual`, if that has one. The indexer rotates `rotary_dim` elements of a head.
IndexerSpec read_indexer(const IndexerKeys& keys, int rotary_dim, const IndexerSpec& usual = {});
IndexerSpec read_indexer(const GgufConfig& config, int rotary_dim);

// The number of residual streams.
int read_stream_count(const Json& count, int usual);

// The first `count` items of a list that has one for each layer, or none if it is absent.
std::vector<Json> items_by_layer(const Json& list, int count);

}  // namespace anywarp
