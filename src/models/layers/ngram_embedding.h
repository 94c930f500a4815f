// Adds embeddings of each token's latest n-grams to the residual streams. Their table is far too large for a card, and
// a token reads only a few of its rows, so it stays in the model's files. Every rank computes all of this.
#pragma once

#include "models/layers/row_cache.h"
#include "ops/streams/ngrams.h"

namespace anywarp {

class NgramEmbedding {
 public:
  NgramEmbedding(const BlockSite& site, const NgramSpec& spec, int streams);

  // streams: [tokens, count, hidden]
  void add_to(const Step& step, const Tensor& streams) const;

 private:
  int size_;
  std::unique_ptr<Operation> table_;
  Linear projection_;
  ops::NgramWeights weights_;
  RowCache tokens_;
  RowCache values_;
};

}  // namespace anywarp
