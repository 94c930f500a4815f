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

// The rows of one operand that a block needs. Neighbouring threads read along the axis that lies together.
struct Rows {
  const Work* first;
  Long pitch, step, rows;

  AW_DEVICE int row(int i) const {
    const int at = i * kThreads + thread_index();
    return step == 1 ? at / kTerms : at % kSide;
  }
  AW_DEVICE int term(int i) const {
    const int at = i * kThreads + thread_index();
    return step == 1 ? at % kTerms : at / kSide;
  }
  AW_DEVICE void fetch(Work (&values)[kFetched], Long done, Long depth) const {
    AW_UNROLL
    for (int i = 0; i < kFetched; ++i)
      values[i] = row(i) < rows && done + term(i) < depth ? first[row(i) * pitch + (done + term(i)) * step] : 0;
  }
};

}  // namespace arrays

AW_KERNEL array_wide_product(const arrays::ProductArguments args) {
  using namespace arrays;
  AW_SHARED Work staged[2][kTerms][kSide + 2];  // padded, to spread over the banks
  const u32 across = u32((args.cols + kSide - 1) / kSide), down = u32((args.rows + kSide - 1) / kSide);
  const i64 top = i64(block_x() / across % down) * kSide, left = i64(block_x() % across) * kSide;
  const i64 matrix = block_x() / across / down;
  i64 bases[2];
  locate<kAsGiven>(bases, args.batch, args.strides, matrix);
  const Rows a = {static_cast<const Work*>(args.a.data) + bases[0] + top * args.pitches[0], args.pitches[0],
                  args.steps[0], args.rows - top};
  const Rows b = {static_cast<const Work*>(args.b.data) + bases[1] + left * args.pitches[1], args.pitches[1],
                  args.steps[1], args.cols - left};
  const int own_row = thread_index() / kAcross, own_col = thread_index() % kAcross;

  Work sums[kOwn][kOwn] = {}, next[2][kFetched];
  a.fetch(next[0], 0, args.depth);
  b.fetch(next[1], 0, args.depth);
  AW_NO_UNROLL
  for (i64 done = 0; done < args.depth; done += kTerms) {
    barrier();
    AW_UNROLL
    for (int i = 0; i < kFetched; ++i) {
      staged[0][a.term(i)][a.row(i)] = next[0][i];
      staged[1][b.term(i)][b.row(i)] = next[1][i];
    }
    barrier();
    a.fetch(next[0], done + kTerms, args.depth);
    b.fetch(next[1], done + kTerms, args.depth);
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
