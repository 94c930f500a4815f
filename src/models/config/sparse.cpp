#include "models/config/sparse.h"

#include "kernels/shared/batch.h"
#include "kernels/shared/streams.h"

namespace anywarp {

IndexerSpec read_indexer(const IndexerKeys& keys, int rotary_dim, const IndexerSpec& usual) {
  constexpr int kMostHeads = 128;  // a warp holds a product for each
  const auto size = [](const Json& key, int fallback, int most) {
    return fallback > 0 ? key.size_or(fallback, most) : key.size(most);
  };
  const IndexerSpec indexer{.heads = size(keys.heads, usual.heads, kMostHeads),
                            .dim = size(keys.dim, usual.dim, kMaxHeadDim),
                            .budget = size(keys.budget, usual.budget, kMaxWidth),
                            .interleaved = usual.interleaved};
  if (indexer.dim < rotary_dim) throw keys.dim.invalid(format("at least the {} elements that are rotated", rotary_dim));
  return indexer;
}

IndexerSpec read_indexer(const GgufConfig& config, int rotary_dim) {
  return read_indexer({config["attention.indexer.head_count"], config["attention.indexer.key_length"],
                       config["attention.indexer.top_k"]},
                      rotary_dim);
}

int read_stream_count(const Json& count, int usual) {
  const int streams = count.size_or(usual, kMaxCount);
  if (streams < 2 || streams > streams::kMaxStreams)
    throw count.unsupported(format("From 2 to {} residual streams are supported.", streams::kMaxStreams));
  return streams;
}

std::vector<Json> items_by_layer(const Json& list, int count) {
  std::vector<Json> items = list.items();
  if (!list) return items;
  if (std::ssize(items) < count) throw list.invalid(format("a list with an item for each of the {} layers", count));
  items.erase(items.begin() + count, items.end());
  return items;
}

}  // namespace anywarp
