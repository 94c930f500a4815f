// Forms some heads' keys and values from one sequence's cached latents, as the pages of ordinary attention. There each
// head is a sequence of its own, with one head of kPlain + kPanel columns. Values are padded with zeros to that width.
//
// A block makes kRows positions of one panel of columns. The grid is the panels of keys and then of values x positions
// / kRows x heads. Constants: those of latent_page.h, and kRank, kPlain, kValueDim.
#include "kernels/gpu/attention/latent_page.h"
#include "kernels/gpu/rows_copy.h"

namespace anywarp {

constexpr int kPanel = kPaddedRotary;
constexpr int kWidth = kPlain + kPanel;
constexpr int kRowTiles = 2;
constexpr int kRows = kThreads / kWarpSize * kRowTiles * kTile;
constexpr int kDepth = 64;
constexpr int kVectorCols = sizeof(Vector) / sizeof(Element);
static_assert(kPanel == kDepth && kPlain % kPanel == 0 && kValueDim % kPanel == 0 && kRank == kPaddedRank);

using Rows = Element[kPitch<Element, kDepth>];
struct Shared {
  Rows latents[kRows];  // and later the result
  Rows weights[kPanel];
};

// The block's positions, in kDepth columns of the cache. Those past the sequence's end are zeros.
class LatentPanel {
 public:
  AW_DEVICE explicit LatentPanel(const ExpansionArguments& args)
      : args_(args.latent), count_(args.positions - block_y() * kRows) {
    for_own_vectors<kThreads, kRows, kDepth, Code>([&](int turn, int row, int) {
      pages_[turn] =
          args.latent.page_table[args.first_page + smaller(block_y() * kRows + row, args.positions - 1) / kPageTokens];
    });
  }

  AW_DEVICE void start(int first) {
    for_own_vectors<kThreads, kRows, kDepth, Code>([&](int turn, int row, int col) {
      const LatentRows from(args_, pages_[turn], row % kPageTokens);
      if constexpr (kQuantized) {
        held_[turn][0] = load_codes(from.codes() + first + col, row < count_);
        held_[turn][1].word[0] = row < count_ ? from.scales()[(first + col) / kv::kLatentGroup] : 0;
      } else {
        AW_UNROLL
        for (int i = 0; i < 2; ++i)
          held_[turn][i] = load_or_zero(from.elements() + first + col + i * kVectorCols, row < count_);
      }
    });
  }

  AW_DEVICE void finish(Rows* to) const {
    for_own_vectors<kThreads, kRows, kDepth, Code>([&](int turn, int row, int col) {
      AW_UNROLL
      for (int i = 0; i < 2; ++i) {
        if constexpr (kQuantized) {
          const float scale = kv::from_bits(held_[turn][1].word[0] << kv::scale_shift(2)) *
                              (args_.cache_scale > 0 ? args_.cache_scale : 1.0f);
          store_decoded(&to[row][col + i * kVectorCols], held_[turn][0].word[2 * i], held_[turn][0].word[2 * i + 1],
                        scale);
        } else {
          store_vector(&to[row][col + i * kVectorCols], held_[turn][i]);
        }
      }
    });
  }

 private:
  static constexpr int kTurns = kRows * kDepth / int(sizeof(Vector)) / kThreads;

  const LatentArguments& args_;
  int count_;
  int pages_[kTurns];
  Vector held_[kTurns][2];
};

// A head's key matrix has the rank first, and its value matrix last.
template <bool kRankFirst>
AW_DEVICE void project(Shared& shared, LatentPanel& latents, const Element* weight) {
  const int first_row = warp_index() * kRowTiles * kTile;
  RowsCopy<kThreads, kPanel, kDepth, Element> weights;
  const auto start = [&](int first) {
    latents.start(first);
    weights.start(
        shared.weights[0],
        [&](int row, int col) {
          return kRankFirst ? weight + (first + row) * kPlain + col : weight + row * kRank + first + col;
        },
        [](int, int) { return true; });
    commit_copies();
  };
  Tile sums[kRowTiles][kPanel / kTile] = {};
  AW_NO_UNROLL
  for (int first = 0; first < kRank; first += kDepth) {
    start(first);
    latents.finish(shared.latents);
    weights.finish(shared.weights[0]);
    await_copies<0>();
    barrier();
    multiply_operands<kDepth>(sums, SharedOperand<kPitch<Element, kDepth>, false, Element>{shared.latents[first_row]},
                              SharedOperand<kPitch<Element, kDepth>, kRankFirst, Element>{shared.weights[0]});
    barrier();
  }
  AW_UNROLL
  for (int i = 0; i < kRowTiles * kPanel / kTile * kTileShare; ++i) {
    const int own = i % kTileShare, n = i / kTileShare % (kPanel / kTile), m = i / kTileShare / (kPanel / kTile);
    shared.latents[first_row + m * kTile + Unit::row(own)][n * kTile + Unit::col(own)] =
        from_float<Element>(sums[m][n].share[own]);
  }
}

AW_KERNEL latent_expand(const ExpansionArguments args) {
  begin_kernel();
  Shared& shared = shared_memory<Shared, kSharedBytes>();
  const int part = block_x() / (kWidth / kPanel), first_col = block_x() % (kWidth / kPanel) * kPanel;
  const int head = args.first_head + block_z(), pages = divide_up(args.positions, kPageTokens);
  const int first_page = block_z() * pages + block_y() * (kRows / kPageTokens);
  const int rows = smaller(kRows, pages * kPageTokens - block_y() * kRows);
  if (block_x() == 0 && thread_index() < rows / kPageTokens)
    args.page_table[first_page + thread_index()] = first_page + thread_index();
  if (block_x() == 0 && block_y() == 0 && thread_index() == 0)
    args.sequences[block_z()] = {head * args.latent.tokens + args.first_token, args.tokens,
                                 args.positions - args.tokens, block_z() * pages};

  LatentPanel latents(args);
  const bool pads = part == 1 && first_col >= kValueDim;
  if (part == 0 && first_col == kPlain) {
    latents.start(kRank);
    latents.finish(shared.latents);
  } else if (part == 0) {
    project<true>(shared, latents, static_cast<const Element*>(args.keys) + i64(head) * kRank * kPlain + first_col);
  } else if (!pads) {
    project<false>(shared, latents,
                   static_cast<const Element*>(args.values) + (i64(head) * kValueDim + first_col) * kRank);
  }
  barrier();
  for_own_vectors<kThreads, kRows, kPanel, Element>([&](int, int row, int col) {
    const i64 place = (i64(first_page + row / kPageTokens) * 2 + part) * kPageTokens + row % kPageTokens;
    if (row < rows)
      store_vector(static_cast<Element*>(args.pages) + place * kWidth + first_col + col,
                   load_or_zero(&shared.latents[row][col], !pads));
  });
}

}  // namespace anywarp
