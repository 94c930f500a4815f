// x is first cut into tiles. A task then takes its strips in blocks of columns: each block stays in the L1 cache
// while all of the task's tiles pass it, and a later block is prefetched meanwhile.
#include "kernels/cpu/gemm/amx_linear.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/cpu/gemm/amx_primitives.h"
#include "kernels/cpu/gemm/packed_matrix.h"
#include "kernels/cpu/gemm/tile_output.h"
#include "kernels/cpu/primitives.h"
#include "kernels/cpu/scratch.h"

namespace anywarp::cpu {
namespace {

// A task's sums and one block of its activations stay in the L2 cache.
constexpr int64_t kBlockTokens = 288;  // whole tiles of both sizes
constexpr int64_t kGroupStrips = 8;    // share each block of activations

// Up to this many tokens, memory is the limit, so strips are read one by one, in the order in which they are stored.
constexpr int64_t kFewTokens = 48;
constexpr int64_t kTasksPerThread = 4;

int runs_in_chunk(const QuantType& type) { return type.group == 16 ? 2 : 1; }

// The two kinds of operands. Each holds the tiles of x, and multiplies them by a block of a strip.
class BFloat16Operands {
 public:
  using Call = Linear;
  static constexpr int kTileTokens = kAmxBFloat16Tokens;
  static constexpr int64_t kBlockCols = 512;  // 32 KiB of weights
  static constexpr int kLeadBlocks = 1;

  BFloat16Operands(const Linear& linear, int /*threads*/, ScratchCutter& cutter)
      : linear_(linear),
        layout_(linear.weight),
        tile_bytes_(kTileTokens * layout_.padded_cols * size_of(DType::kBFloat16)),
        tiles_(cutter.take<std::byte>(ceil_div(linear.tokens, kTileTokens) * tile_bytes_)) {}

  const StripLayout& layout() const { return layout_; }
  int64_t cols() const { return layout_.padded_cols; }
  static int64_t bytes_before(int64_t col) { return panel_bytes(DType::kBFloat16, col); }
  static void configure(const AmxPrimitives& amx) { amx.configure_bfloat16(); }

  void store_token(int64_t token, const float* x, float scale) const {
    std::byte* first_line = tiles_ + token / kTileTokens * tile_bytes_ + token % kTileTokens * kLineBytes;
    of_type(primitives_of(Isa::kAmx), DType::kBFloat16)
        .store_operand(first_line, kTileTokens, x, scale, linear_.gain, linear_.weight.cols);
  }

  // A row of a tile register reaches only its own sums, and takes the same time whatever it holds.
  static void pad_token(int64_t /*token*/) {}

  void multiply(const AmxPrimitives& amx, const AmxBlock& block, const std::byte* strip, int64_t first_tile, Range cols,
                int /*thread*/) const {
    const std::byte* x = tiles_ + first_tile * tile_bytes_ + cols.begin / kAmxStepCols * kTileTokens * kLineBytes;
    amx.multiply_bfloat16(block, strip + bytes_before(cols.begin), x, tile_bytes_, cols.size());
  }

 private:
  const Linear& linear_;
  MatrixLayout layout_;
  int64_t tile_bytes_;
  std::byte* tiles_;
};

class QuantOperands {
 public:
  using Call = QuantLinear;
  static constexpr int kTileTokens = kAmxQuantTokens;
  static constexpr int64_t kBlockCols = kGroupedSpan;  // 12 KiB once decoded
  static constexpr int kLeadBlocks = 2;

  QuantOperands(const QuantLinear& linear, int threads, ScratchCutter& cutter)
      : linear_(linear),
        span_(span_layout(linear.weight.type)),
        layout_(linear.weight.rows, linear.weight.gated, panel_bytes(span_, linear.weight.cols)),
        runs_(runs_in_chunk(linear.weight.type)),
        tiles_(ceil_div(linear.tokens, kTileTokens)),
        chunks_(linear.weight.cols / kQuantChunk),
        rounded_(cutter.take<AmxChunk>(tiles_ * chunks_)),
        decoded_(cutter.take<DecodedChunk>(threads * kBlockChunks)) {}

  const StripLayout& layout() const { return layout_; }
  int64_t cols() const { return linear_.weight.cols; }
  int64_t bytes_before(int64_t col) const { return panel_bytes(span_, col); }
  void configure(const AmxPrimitives& amx) const { amx.configure_bytes[runs_ - 1](); }

  void store_token(int64_t token, const float* x, float scale) const {
    for (int64_t chunk = 0; chunk < chunks_; chunk += kBlockChunks) {
      RoundedChunk block[kBlockChunks];
      const int64_t col = chunk * kQuantChunk;
      codes().round(block, 1, x + col, scale, linear_.gain != nullptr ? linear_.gain + col : nullptr,
                    block_size(chunk));
      place(block, token, chunk);
    }
  }

  // Left as they are, its factors might be subnormal, which slows the vector units.
  void pad_token(int64_t token) const {
    static constexpr RoundedChunk kZeros[kBlockChunks] = {};
    for (int64_t chunk = 0; chunk < chunks_; chunk += kBlockChunks) place(kZeros, token, chunk);
  }

  void multiply(const AmxPrimitives& amx, const AmxBlock& block, const std::byte* strip, int64_t first_tile, Range cols,
                int thread) const {
    const int64_t chunk = cols.begin / kQuantChunk;
    DecodedChunk* decoded = decoded_ + thread * kBlockChunks;
    codes().decode(decoded, {.span = &span_,
                             .strip = strip,
                             .panel_stride = layout_.panel_stride,
                             .first_chunk = chunk,
                             .end_chunk = chunk + block_size(chunk),
                             .lead = 0});  // the matmuls prefetch, which spreads it over more time
    amx.multiply_bytes[runs_ - 1](block, decoded, tile_at(first_tile, chunk), block_size(chunk));
  }

 private:
  static constexpr int64_t kBlockChunks = kBlockCols / kQuantChunk;

  const CodePrimitives& codes() const { return quant_primitives_of(Isa::kAmx).codes[static_cast<int>(span_.codes)]; }
  int64_t block_size(int64_t chunk) const { return std::min(kBlockChunks, chunks_ - chunk); }

  // A tile's part of the block from `chunk` on. All tiles of a block read as one stream.
  AmxChunk* tile_at(int64_t tile, int64_t chunk) const { return rounded_ + chunk * tiles_ + tile * block_size(chunk); }

  void place(const RoundedChunk* block, int64_t token, int64_t chunk) const {
    AmxChunk* out = tile_at(token / kTileTokens, chunk);
    const int64_t row = token % kTileTokens;
    for (int64_t i = 0, count = block_size(chunk); i < count; ++i) {
      std::memcpy(out[i].codes[row], block[i].codes, kQuantChunk);
      out[i].scales[row] = block[i].scale;
      for (int run = 0; run < runs_; ++run) out[i].sums[run][row] = block[i].sums[run];
    }
  }

  const QuantLinear& linear_;
  SpanLayout span_;
  StripLayout layout_;
  int runs_;
  int64_t tiles_;
  int64_t chunks_;  // of a row
  AmxChunk* rounded_;
  DecodedChunk* decoded_;  // a block for each thread
};

// Goes through a task's blocks: group after group of strips, and in a group, all strips at each block of columns.
class BlockWalk {
 public:
  BlockWalk(Range strips, int64_t group_strips, int64_t cols, int64_t block_cols)
      : group_{strips.begin, std::min(strips.begin + group_strips, strips.end)},
        strip_(strips.begin),
        end_strip_(strips.end),
        cols_(cols),
        block_cols_(block_cols) {}

  bool done() const { return strip_ == end_strip_; }
  Range group() const { return group_; }
  int64_t strip() const { return strip_; }
  Range cols() const { return {col_, std::min(col_ + block_cols_, cols_)}; }
  bool ends_group() const { return strip_ + 1 == group_.end && cols().end == cols_; }

  void advance() {
    if (done()) return;
    if (ends_group()) {
      group_ = {group_.end, std::min(group_.end + group_.size(), end_strip_)};
      strip_ = group_.begin;
      col_ = 0;
    } else if (++strip_ == group_.end) {
      strip_ = group_.begin;
      col_ += block_cols_;
    }
  }

 private:
  Range group_;
  int64_t strip_;
  int64_t col_ = 0;
  int64_t end_strip_;
  int64_t cols_;
  int64_t block_cols_;
};

template <class Operands>
class AmxProduct {
 public:
  AmxProduct(const typename Operands::Call& linear, int threads, ScratchCutter cutter)
      : linear_(linear),
        operands_(linear, threads, cutter),
        tiles_(ceil_div(linear.tokens, kTileTokens)),
        strip_sums_(std::min(tiles_ * kTileTokens, kBlockTokens) * kStripRows),
        group_strips_(linear.tokens <= kFewTokens ? 1 : kGroupStrips),
        sums_(cutter.take<float>(threads * group_strips_ * strip_sums_)),
        scratch_bytes_(cutter.used()) {}

  int64_t scratch_bytes() const { return scratch_bytes_; }

  void run(const Runner& runner) const {
    const Range own = part_of(operands_.layout().strips, runner.parts, runner.part, runner.run);
    if (own.size() == 0) return;
    ThreadPool& pool = runner.pool;
    if (!runner.holds_x) pool.run(tiles_, [&](int64_t tile, int /*thread*/) { store_tile(tile); });

    // A task that is square in tokens and rows reads the fewest bytes for its arithmetic.
    const int64_t wanted = pool.size() == 1 ? 1 : pool.size() * kTasksPerThread;
    const auto square = static_cast<int64_t>(std::sqrt(wanted * linear_.tokens / (own.size() * kStripRows)));
    const int64_t token_parts =
        std::max(ceil_div(linear_.tokens, kBlockTokens), std::min({square, wanted, linear_.tokens / kFewTokens}));
    const int64_t row_parts = std::min(own.size(), ceil_div(wanted, token_parts));
    pool.run(token_parts * row_parts, [&](int64_t task, int thread) {
      multiply(part_of(own.size(), row_parts, task / token_parts) + own.begin,
               part_of(tiles_, token_parts, task % token_parts), thread);
    });
  }

 private:
  static constexpr int64_t kTileTokens = Operands::kTileTokens;
  static_assert(kBlockTokens % kTileTokens == 0);

  int64_t tokens_in(Range tiles) const {
    return std::min(tiles.end * kTileTokens, linear_.tokens) - tiles.begin * kTileTokens;
  }

  const std::byte* strip_at(int64_t strip) const {
    return static_cast<const std::byte*>(linear_.weight.data) + strip * operands_.layout().strip_stride;
  }

  void store_tile(int64_t tile) const {
    const int64_t cols = linear_.weight.cols;
    for (int64_t token = tile * kTileTokens; token < (tile + 1) * kTileTokens; ++token) {
      if (token < linear_.tokens) {
        const float* x = linear_.x + token * cols;
        operands_.store_token(token, x,
                              linear_.gain != nullptr ? primitives_of(Isa::kAmx).inverse_rms(x, cols, linear_.eps) : 1);
      } else {
        operands_.pad_token(token);
      }
    }
  }

  // Each task configures the tile registers anew, since other code on the thread may have changed them. Releasing them
  // makes a context switch cheaper.
  void multiply(Range strips, Range tiles, int thread) const {
    const AmxPrimitives& amx = amx_primitives();
    float* sums = sums_ + thread * group_strips_ * strip_sums_;
    BlockWalk walk(strips, group_strips_, operands_.cols(), Operands::kBlockCols);
    BlockWalk lead = walk;
    for (int i = 0; i < Operands::kLeadBlocks; ++i) lead.advance();
    operands_.configure(amx);
    for (; !walk.done(); walk.advance(), lead.advance()) {
      AmxBlock block{.sums = sums + (walk.strip() - walk.group().begin) * strip_sums_,
                     .accumulate = walk.cols().begin > 0,
                     .tokens = tokens_in(tiles),
                     .panel_stride = operands_.layout().panel_stride,
                     .ahead = strip_at(walk.strip()),
                     .ahead_bytes = 0};
      if (!lead.done()) {
        const int64_t skipped = operands_.bytes_before(lead.cols().begin);
        block.ahead = strip_at(lead.strip()) + skipped;
        block.ahead_bytes = operands_.bytes_before(lead.cols().end) - skipped;
      }
      operands_.multiply(amx, block, strip_at(walk.strip()), tiles.begin, walk.cols(), thread);
      if (walk.ends_group()) store_outputs(sums, walk.group(), tiles);
    }
    amx.release();
  }

  void store_outputs(float* group_sums, Range strips, Range tiles) const {
    const Primitives& primitives = primitives_of(Isa::kAmx);
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const int64_t tokens = tokens_in({tile, tile + 1});
      for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
        float* sums =
            group_sums + (strip - strips.begin) * strip_sums_ + (tile - tiles.begin) * kTileTokens * kStripRows;
        // store_output takes tiles without padding between the panels.
        if (tokens < kTileTokens)
          std::memmove(sums + tokens * kPanelRows, sums + kTileTokens * kPanelRows, tokens * kLineBytes);
        primitives.store_output(
            tile_output(linear_, operands_.layout(), strip, Range{0, tokens} + tile * kTileTokens, sums));
      }
    }
  }

  const typename Operands::Call& linear_;
  Operands operands_;
  int64_t tiles_;
  int64_t strip_sums_;  // floats
  int64_t group_strips_;
  float* sums_;  // [threads][group_strips_][strip_sums_]
  int64_t scratch_bytes_;
};

}  // namespace

bool suits_amx(const Linear& linear) {
  return linear.weight.dtype == DType::kBFloat16 && linear.tokens >= kAmxLeastBFloat16Tokens && linear.weight.cols > 0;
}

bool suits_amx(const QuantLinear& linear) {
  const QuantType& type = linear.weight.type;
  const int64_t least = runs_in_chunk(type) == 1 ? kAmxLeastQuantTokens : kAmxLeastShortRunTokens;
  return type.levels != Levels::kFp8 && linear.tokens >= least && linear.weight.cols > 0;
}

int64_t amx_scratch_bytes(const Linear& linear, int threads) {
  return suits_amx(linear) ? AmxProduct<BFloat16Operands>(linear, threads, ScratchCutter()).scratch_bytes() : 0;
}

int64_t amx_scratch_bytes(const QuantLinear& linear, int threads) {
  return suits_amx(linear) ? AmxProduct<QuantOperands>(linear, threads, ScratchCutter()).scratch_bytes() : 0;
}

void run_on_amx(const Runner& runner, const Linear& linear) {
  AmxProduct<BFloat16Operands>(linear, runner.pool.size(), ScratchCutter(runner.scratch)).run(runner);
}

void run_on_amx(const Runner& runner, const QuantLinear& linear) {
  AmxProduct<QuantOperands>(linear, runner.pool.size(), ScratchCutter(runner.scratch)).run(runner);
}

}  // namespace anywarp::cpu
