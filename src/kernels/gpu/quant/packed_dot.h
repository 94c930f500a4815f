// A quantised weight times many tokens by int8 dot products, for cards without matrix units. x is Int8Rows.
//
// A block makes kBlockRows x kBlockTokens sums, kStepChunks chunks a step. Each thread decodes one chunk of the weight
// into shared memory, and then multiplies kOwnRows rows by kOwnTokens tokens while the next step is loaded. With few
// tokens, kDepthThreads neighbouring threads share a step's chunks.
// Constants: those of packed.h and epilogue.h, and kBlockTokens (16, 32 or 64), kSplit (see split_k.h).
#include "kernels/gpu/gemm/epilogue.h"
#include "kernels/gpu/gemm/split_k.h"
#include "kernels/gpu/gemm/tile_order.h"
#include "kernels/gpu/quant/int8_row.h"
#include "kernels/gpu/quant/packed.h"

namespace anywarp {

constexpr int kStepChunks = 4;
constexpr int kSteps = (kChunks + kStepChunks - 1) / kStepChunks;
constexpr int kBlockRows = kThreads / kStepChunks;
constexpr int kBlockOutputs = kBlockRows / kParts;
constexpr int kOutputBlocks = (kOutputs + kBlockOutputs - 1) / kBlockOutputs;
constexpr int kOwnRows = 4;
constexpr int kOwnTokens = kBlockTokens < 32 ? 4 : 8;
constexpr int kRowThreads = kBlockRows / kOwnRows;
constexpr int kDepthThreads = kThreads / kRowThreads / (kBlockTokens / kOwnTokens);
constexpr int kKeptTokens = kOwnTokens / kDepthThreads;  // whose totals a thread finishes

// Without offsets, the levels' bias is added to their bytes. Otherwise a second term corrects the product.
constexpr bool kCorrects = kScaleCount == 2 || (kLevelBias != 0 && kLowBits == 8);

// A group is the columns that share a scale: a chunk, or half of one.
constexpr int kStepGroups = kStepChunks * kHalves;
constexpr int kGroupVectors = 2 / kHalves;

// The product of two groups is a.scale * b.scale * dot(a.bytes, b.bytes) + a.offset * b.offset.
using Terms = Words<kCorrects ? 2 : 1>;  // the floats scale and offset

AW_DEVICE Terms terms_of(float scale, float offset) {
  Terms terms = {{__float_as_uint(scale)}};
  if constexpr (kCorrects) terms.word[kCorrects] = __float_as_uint(offset);
  return terms;
}

// One step of kCount rows. The padding puts a row's chunks in different banks.
template <int kCount>
struct Operand {
  Vector bytes[2 * kStepChunks][kCount + 1];
  Terms terms[kStepGroups][kCount + 4 / kHalves];
};

struct Shared {
  Operand<kBlockRows> weight;
  Operand<kBlockTokens> x;
};

// This thread's chunk of the weight and of x, on their way to shared memory. Rows, tokens and chunks past the end
// repeat the last ones. Such rows and tokens are never stored, and such chunks are not multiplied.
class Loader {
 public:
  // Gate and up rows alternate by kRowThreads, which puts the two sums of an output in the same thread.
  AW_DEVICE Loader(const LinearArguments& args, Corner corner)
      : weight_(static_cast<const char*>(args.weight) +
                i64(row() / kRowThreads % kParts * kOutputs +
                    smaller(corner.output + row() / (kRowThreads * kParts) * kRowThreads + row() % kRowThreads,
                            kOutputs - 1)) *
                    kRowBytes),
        x_(static_cast<const Int8Row*>(args.x) + corner.token),
        last_token_(args.tokens - 1 - corner.token) {}

  AW_DEVICE void start(int step) {
    const int chunk = smaller(step * kStepChunks + place(), kChunks - 1);
    chunk_.fetch(weight_, 0, chunk);
    if (row() >= kBlockTokens) return;
    // Offsets of 32 bits from an address that all threads share take fewer registers than addresses.
    const auto at = [&](u32 offset) {
      return reinterpret_cast<const char*>(x_) + (u32(smaller(row(), last_token_)) * u32(sizeof(Int8Row)) + offset);
    };
    AW_UNROLL
    for (int half = 0; half < 2; ++half) codes_[half] = load_vector(at(chunk * kChunk) + half * sizeof(Vector));
    load_run(summary_, reinterpret_cast<const float*>(at(kCols + chunk * u32(sizeof(Int8Row::Summary)))));
  }

  AW_DEVICE void finish(Shared& shared) const {
    AW_UNROLL
    for (int half = 0; half < 2; ++half) {
      Vector bytes;
      AW_UNROLL
      for (int i = 0; i < 4; ++i) {
        bytes.word[i] = u32(chunk_.levels(4 * half + i));
        if (!kCorrects && kLevelBias != 0)
          bytes.word[i] = (bytes.word[i] + (128u + kLevelBias) * 0x01010101u) ^ 0x80808080u;
      }
      store_vector(&shared.weight.bytes[2 * place() + half][row()], bytes);
      if (row() < kBlockTokens) store_vector(&shared.x.bytes[2 * place() + half][row()], codes_[half]);
    }
    AW_UNROLL
    for (int half = 0; half < kHalves; ++half) {
      const Factors of = chunk_.factors(half);
      const int group = place() * kHalves + half;
      shared.weight.terms[group][row()] = terms_of(of.scale, of.scale * kLevelBias - of.offset);
      if (row() < kBlockTokens)
        shared.x.terms[group][row()] = terms_of(summary_[0], summary_[kCorrects ? kHalves + half : 0]);
    }
  }

 private:
  static AW_DEVICE int row() { return int(u32(thread_index()) / kStepChunks); }
  static AW_DEVICE int place() { return int(u32(thread_index()) % kStepChunks); }

  const char* weight_;
  const Int8Row* x_;
  int last_token_;
  Chunk chunk_;
  Vector codes_[2];
  float summary_[kCorrects ? 2 * kHalves : 1];  // as much of it as is used
};

// A group of one row or token, in registers.
struct Group {
  Vector bytes[kGroupVectors];
  Terms terms;

  template <int kCount>
  AW_DEVICE void load(const Operand<kCount>& from, int group, int index) {
    AW_UNROLL
    for (int i = 0; i < kGroupVectors; ++i) bytes[i] = load_vector(&from.bytes[group * kGroupVectors + i][index]);
    terms = from.terms[group][index];
  }
};

AW_DEVICE float add_product(float sum, const Group& a, const Group& b) {
  int dot = 0;
  AW_UNROLL
  for (int i = 0; i < 4 * kGroupVectors; ++i)
    dot = dot_int8(int(a.bytes[i / 4].word[i % 4]), int(b.bytes[i / 4].word[i % 4]), dot);
  if (kCorrects) sum += element<float>(a.terms, kCorrects) * element<float>(b.terms, kCorrects);
  return sum + element<float>(a.terms, 0) * float(dot) * element<float>(b.terms, 0);
}

AW_KERNEL packed_dot(LinearArguments args) {
  begin_kernel();
  if (!enter_group<Int8Row, 1>(args) || block_x() >= divide_up(args.tokens, kBlockTokens) * kOutputBlocks) return;
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  const Corner corner = tile_corner<kBlockTokens, kBlockOutputs, kOutputBlocks>(block_x(), args.tokens);
  const int depth = int(u32(thread_index()) % kDepthThreads);
  const int own_row = int(u32(thread_index()) / kDepthThreads % kRowThreads);
  const int own_token = int(u32(thread_index()) / (kDepthThreads * kRowThreads)) * kOwnTokens;
  const int first_step = kSplit ? kSteps * block_y() / grid_y() : 0;
  const int end_step = kSplit ? kSteps * (block_y() + 1) / grid_y() : kSteps;

  Loader loader(args, corner);
  loader.start(first_step);
  float sums[kOwnTokens][kOwnRows] = {};
  AW_NO_UNROLL
  for (int step = first_step; step < end_step; ++step) {
    barrier();
    loader.finish(shared);
    barrier();
    loader.start(smaller(step + 1, end_step - 1));
    AW_NO_UNROLL
    for (int turn = 0; turn < kStepGroups / kDepthThreads; ++turn) {
      const int group = depth * (kStepGroups / kDepthThreads) + turn;
      if (kChunks % kStepChunks != 0 && step * kStepChunks + group / kHalves >= kChunks) break;
      Group rows[kOwnRows];
      AW_UNROLL
      for (int row = 0; row < kOwnRows; ++row) rows[row].load(shared.weight, group, own_row + row * kRowThreads);
      AW_UNROLL
      for (int token = 0; token < kOwnTokens; ++token) {
        Group x;
        x.load(shared.x, group, own_token + token);
        AW_UNROLL
        for (int row = 0; row < kOwnRows; ++row) sums[token][row] = add_product(sums[token][row], rows[row], x);
        keep_order();  // or all tokens are loaded first, and spill
      }
    }
  }

  float kept[kKeptTokens][kOwnRows] = {};
  AW_UNROLL
  for (int i = 0; i < kOwnTokens * kOwnRows; ++i) {
    const int token = i / kOwnRows, row = i % kOwnRows;
    const float total = warp_reduce<1, kDepthThreads>(sums[token][row], Sum{});
    if (token % kDepthThreads == depth) kept[token / kDepthThreads][row] = total;
  }
  const auto own = [&](int token, int row) -> float& { return kept[token][row]; };
  if (kSplit && grid_y() > 1 && !merge_splits<kKeptTokens>(args, own)) return;

  AW_UNROLL
  for (int i = 0; i < kKeptTokens * kOwnRows; i += kParts) {
    const int token = corner.token + own_token + i / kOwnRows * kDepthThreads + depth;
    const int output = corner.output + own_row + i % kOwnRows / kParts * kRowThreads;
    if (token >= args.tokens || output >= kOutputs) continue;
    float totals[kParts][1];
    AW_UNROLL
    for (int part = 0; part < kParts; ++part) totals[part][0] = kept[i / kOwnRows][i % kOwnRows + part];
    Epilogue<1> epilogue;
    epilogue.start(args, token, output);
    epilogue.finish(totals, 1.0f);
  }
}

}  // namespace anywarp
