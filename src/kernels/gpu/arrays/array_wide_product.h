// Matrix products of float64 and of integers, which no matrix unit of ours takes, with any strides. A block of 16 x 16
// threads makes kSide x kSide results. The next terms wait in registers while it multiplies. Constants: Work, kSide.
#include "kernels/gpu/arrays/array_elements.h"
#include "kernels/shared/array_functions.h"

namespace anywarp {
namespace arrays {

constexpr int kAcross = 16;
constexpr int kOwn = kSide / kAcross;  // rows, and columns, of a thread
constexpr int kFetched = 4;            // elements of each operand that a thread moves in a step
constexpr int kTerms = kFetched * kThreads / kSide;

constexpr int kStagedPitch = kSide + 2;  // padded, to spread over the banks

// A thread's share of one operand: kFetched elements, evenly spaced. Neighbouring threads read along the axis that lies
// together.
class Share {
 public:
  AW_DEVICE Share(const Work* first, Long pitch, Long step, Long rows)
      : by_terms_(step == 1),
        row_(by_terms_ ? thread_index() / kTerms : thread_index() % kSide),
        term_(by_terms_ ? thread_index() % kTerms : thread_index() / kSide),
        rows_left_(int(smaller_of(rows, Long(kSide))) - row_),
        next_(first + row_ * pitch + term_ * step),
        gap_(rows_apart() * pitch + terms_apart() * step),
        advance_(kTerms * step) {}

  AW_DEVICE void fetch(Work (&values)[kFetched], Long terms_left) {
    const int terms = int(smaller_of(terms_left, Long(kTerms))) - term_;
    const Work* from = next_;
    AW_UNROLL
    for (int i = 0; i < kFetched; ++i, from += gap_)
      values[i] = i * rows_apart() < rows_left_ && i * terms_apart() < terms ? *from : 0;
    next_ += advance_;
  }

  AW_DEVICE void stage(Work (&staged)[kTerms][kStagedPitch], const Work (&values)[kFetched]) const {
    AW_UNROLL
    for (int i = 0; i < kFetched; ++i) staged[term_ + i * terms_apart()][row_ + i * rows_apart()] = values[i];
  }

 private:
  AW_DEVICE int rows_apart() const { return by_terms_ ? kThreads / kTerms : 0; }
  AW_DEVICE int terms_apart() const { return by_terms_ ? 0 : kThreads / kSide; }

  bool by_terms_;
  int row_, term_, rows_left_;
  const Work* next_;
  Long gap_, advance_;
};

}  // namespace arrays

AW_KERNEL array_wide_product(const arrays::ProductArguments args) {
  using namespace arrays;
  AW_SHARED Work staged[2][kTerms][kStagedPitch];
  const u32 across = u32((args.cols + kSide - 1) / kSide), down = u32((args.rows + kSide - 1) / kSide);
  const i64 top = i64(block_x() / across % down) * kSide, left = i64(block_x() % across) * kSide;
  const i64 matrix = block_x() / across / down;
  i64 bases[2];
  locate<kAsGiven>(bases, args.batch, args.strides, matrix);
  Share a(static_cast<const Work*>(args.a.data) + bases[0] + top * args.pitches[0], args.pitches[0], args.steps[0],
          args.rows - top);
  Share b(static_cast<const Work*>(args.b.data) + bases[1] + left * args.pitches[1], args.pitches[1], args.steps[1],
          args.cols - left);
  const int own_row = thread_index() / kAcross, own_col = thread_index() % kAcross;

  Work sums[kOwn][kOwn] = {}, next[2][kFetched];
  a.fetch(next[0], args.depth);
  b.fetch(next[1], args.depth);
  AW_NO_UNROLL
  for (i64 left_over = args.depth; left_over > 0; left_over -= kTerms) {
    barrier();
    a.stage(staged[0], next[0]);
    b.stage(staged[1], next[1]);
    barrier();
    a.fetch(next[0], left_over - kTerms);
    b.fetch(next[1], left_over - kTerms);
    AW_UNROLL
    for (int k = 0; k < kTerms; ++k) {
      Work right[kOwn];
      AW_UNROLL
      for (int j = 0; j < kOwn; ++j) right[j] = staged[1][k][own_col + j * kAcross];
      AW_UNROLL
      for (int i = 0; i < kOwn; ++i) {
        const Work factor = staged[0][k][own_row + i * kAcross];
        AW_UNROLL
        for (int j = 0; j < kOwn; ++j) sums[i][j] = evaluate(kAdd, sums[i][j], evaluate(kMultiply, factor, right[j]));
      }
    }
  }

  Work* out = static_cast<Work*>(args.out.data) + matrix * args.rows * args.cols;
  AW_UNROLL
  for (int i = 0; i < kOwn * kOwn; ++i) {
    const i64 row = top + own_row + i / kOwn * kAcross, col = left + own_col + i % kOwn * kAcross;
    if (row < args.rows && col < args.cols) out[row * args.cols + col] = sums[i / kOwn][i % kOwn];
  }
}

}  // namespace anywarp
