// Some rows or some columns of a stored tensor, read as a tensor of their own. A rank holds such slices.
#pragma once

#include "formats/checkpoint.h"

namespace anywarp {

int64_t total_of(const std::vector<Run>& runs);

// At most one of the two has runs. With none, the slice is the whole tensor.
struct SliceRuns {
  std::vector<Run> rows;
  std::vector<Run> columns;
};

class Slice {
 public:
  // `whole` was expected of `checkpoint`, which must outlive the slice.
  Slice(const Checkpoint& checkpoint, StoredTensor whole, SliceRuns cut = {});

  // Where columns are cut it has no column_order: the inputs must then be gathered by that of whole().
  const StoredTensor& tensor() const { return own_; }
  const StoredTensor& whole() const { return whole_; }
  const SliceRuns& cut() const { return cut_; }

  // As those of Checkpoint.
  void read(int64_t first, int64_t count, void* out, DType dtype) const;
  void read_quantized(int64_t first, int64_t count, QuantRows& out) const;

 private:
  const Checkpoint* checkpoint_;
  StoredTensor whole_;
  StoredTensor own_;
  SliceRuns cut_;
};

}  // namespace anywarp
