// Products of 16 x 16 tiles by one warp, with float32 sums. The lanes' shares of a tile are the unit's business:
// kernels ask Unit::row and Unit::col where an element lies.
#pragma once

#include "kernels/gpu/warp.h"

namespace anywarp {

constexpr int kTile = 16;
constexpr int kTileShare = kTile * kTile / kWarpSize;

struct Tile {
  float share[kTileShare];
};

// Rows in shared memory are padded by one Vector, so that a column of vectors spreads over all banks.
template <class T, int kLength>
constexpr int kPitch = kLength + int(sizeof(Vector) / sizeof(T));

#if AW_USE_MATRIX

using Unit = native::MatrixUnit;

// A lane holds this many k of each of its rows of an operand, so this many lanes share such a row.
constexpr int kDepthShare = sizeof(Unit::Operand) / 2 / Unit::kOperandRows;
constexpr int kDepthParts = kTile / kDepthShare;

// The unit's own loads if it has them, else element by element through its maps.
#ifdef AW_NATIVE_OPERAND_LOADS
using Operands = native::OperandLoads;
#else
struct Operands {
  template <class T, class Locate>
  static AW_DEVICE Unit::Operand gather(const T* tile, Locate locate) {
    Unit::Operand operand;
    AW_UNROLL
    for (int i = 0; i < int(sizeof operand / 4); ++i) {
      operand.word[i] = tile[locate(2 * i)].bits | u32(tile[locate(2 * i + 1)].bits) << 16;
    }
    return operand;
  }
  // With one access for each of the lane's rows, where its k lie side by side.
  template <class T, class Locate>
  static AW_DEVICE Unit::Operand along_depth(const T* tile, Locate locate) {
    if (!Unit::kConsecutiveDepth) return gather(tile, locate);
    if (Unit::kOperandRows == 1) return *reinterpret_cast<const Unit::Operand*>(tile + locate(0));
    constexpr int kWords = kDepthShare / 2;
    Unit::Operand operand;
    AW_UNROLL
    for (int slot = 0; slot < Unit::kOperandRows; ++slot) {
      const auto run = *reinterpret_cast<const Words<kWords>*>(tile + locate(slot * kDepthShare));
      AW_UNROLL
      for (int i = 0; i < kWords; ++i) operand.word[slot * kWords + i] = run.word[i];
    }
    return operand;
  }
  template <class T>
  static AW_DEVICE Unit::Operand a(const T* tile, int pitch) {
    return along_depth(tile, [=](int i) { return Unit::a_row(i) * pitch + Unit::a_k(i); });
  }
  template <class T>
  static AW_DEVICE Unit::Operand b(const T* tile, int pitch) {
    return along_depth(tile, [=](int i) { return Unit::b_col(i) * pitch + Unit::b_k(i); });
  }
  // From tiles that are stored with k first.
  template <class T>
  static AW_DEVICE Unit::Operand a_across(const T* tile, int pitch) {
    return gather(tile, [=](int i) { return Unit::a_k(i) * pitch + Unit::a_row(i); });
  }
  template <class T>
  static AW_DEVICE Unit::Operand b_across(const T* tile, int pitch) {
    return gather(tile, [=](int i) { return Unit::b_k(i) * pitch + Unit::b_col(i); });
  }
  // A result reused as the A operand may hold its columns in another order. The order of k does not change a dot
  // product, so B is read in the same order.
  template <class T>
  static AW_DEVICE Unit::Operand b_chained(const T* tile, int pitch) {
    return gather(tile, [=](int i) { return Unit::chained_k(Unit::b_k(i)) * pitch + Unit::b_col(i); });
  }
};
#endif

// c += a b^T, for a: [16 M][kDepth] and b: [16 N][kDepth] in shared memory.
template <int kDepth, int M, int N, class T>
AW_DEVICE void multiply(Tile (&c)[M][N], const T* a, const T* b) {
  constexpr int pitch = kPitch<T, kDepth>;
  AW_UNROLL
  for (int k = 0; k < kDepth; k += kTile) {
    Unit::Operand left[M];
    AW_UNROLL
    for (int m = 0; m < M; ++m) left[m] = Operands::a(a + m * kTile * pitch + k, pitch);
    AW_UNROLL
    for (int n = 0; n < N; ++n) {
      const Unit::Operand right = Operands::b(b + n * kTile * pitch + k, pitch);
      AW_UNROLL
      for (int m = 0; m < M; ++m) Unit::multiply(T{}, c[m][n].share, left[m], right);
    }
  }
}

// A result as the left operand of the next product.
template <class T>
AW_DEVICE Unit::Operand chained(const Tile& tile) {
#ifdef AW_NATIVE_CHAINED
  return Unit::chained(tile.share, [](float low, float high) { return pack<T>(low, high); });
#else
  constexpr int kOwn = kTileShare / 2;
  Unit::Operand operand;
  AW_UNROLL
  for (int i = 0; i < kOwn; ++i) {
    const u32 own = pack<T>(tile.share[2 * i], tile.share[2 * i + 1]);
    operand.word[i] = own;
    if constexpr (sizeof operand > 4 * kOwn) {  // the two lanes that share a row each need all of it
      const u32 other = u32(shuffle_xor(int(own), Unit::kRowFirstMask));
      const bool first = (lane() & Unit::kRowFirstMask) == 0;
      operand.word[i] = first ? own : other;
      operand.word[kOwn + i] = first ? other : own;
    }
  }
  return operand;
#endif
}

// c += a b, for a: [16 M][16 K] left in registers by an earlier product, and b: [16 K][16 N] in shared memory.
template <int M, int N, int K, class T>
AW_DEVICE void multiply_chained(Tile (&c)[M][N], const Tile (&a)[M][K], const T* b) {
  constexpr int pitch = kPitch<T, kTile * N>;
  AW_UNROLL
  for (int k = 0; k < K; ++k) {
    Unit::Operand left[M];
    AW_UNROLL
    for (int m = 0; m < M; ++m) left[m] = chained<T>(a[m][k]);
    AW_UNROLL
    for (int n = 0; n < N; ++n) {
      const Unit::Operand right = Operands::b_chained(b + k * kTile * pitch + n * kTile, pitch);
      AW_UNROLL
      for (int m = 0; m < M; ++m) Unit::multiply(T{}, c[m][n].share, left[m], right);
    }
  }
}

#else

// The plain form, for float32 and for cards without matrix units: a lane holds two rows of a few columns.
#if AW_USE_BLOCK_MATRIX
using Unit = native::BlockUnit;  // for its layout, which is of that kind
#else
struct Unit {
  static constexpr int kRows = 2;
  static constexpr int kRun = 1;
  static constexpr int kRowFirstMask = 1;
  static constexpr int kRowEndMask = kWarpSize / 8;
  static AW_DEVICE constexpr int row_slot(int i) { return i % 2; }
  static AW_DEVICE int row(int i) { return lane() / kRowEndMask + 8 * (i % 2); }
  static AW_DEVICE int col(int i) { return lane() % kRowEndMask + kRowEndMask * (i / 2); }
};
#endif

template <int kDepth, int M, int N, class T>
AW_DEVICE void multiply(Tile (&c)[M][N], const T* a, const T* b) {
  constexpr int pitch = kPitch<T, kDepth>;
  constexpr int kStep = 4;
  AW_NO_UNROLL
  for (int k = 0; k < kDepth; k += kStep) {
    float left[M][2][kStep];
    AW_UNROLL
    for (int m = 0; m < M; ++m) {
      AW_UNROLL
      for (int r = 0; r < 2; ++r) load_run(left[m][r], a + (m * kTile + Unit::row(r)) * pitch + k);
    }
    AW_UNROLL
    for (int n = 0; n < N; ++n) {
      AW_UNROLL
      for (int i = 0; i < kTileShare; i += 2) {
        float right[kStep];
        load_run(right, b + (n * kTile + Unit::col(i)) * pitch + k);
        AW_UNROLL
        for (int m = 0; m < M; ++m) {
          AW_UNROLL
          for (int j = 0; j < 2 * kStep; ++j) c[m][n].share[i + j % 2] += left[m][j % 2][j / 2] * right[j / 2];
        }
      }
    }
  }
}

template <int M, int N, int K, class T>
AW_DEVICE void multiply_chained(Tile (&c)[M][N], const Tile (&a)[M][K], const T* b) {
  constexpr int pitch = kPitch<T, kTile * N>;
  // The other columns of a lane's rows are fetched from its neighbours, one neighbour at a time.
  AW_NO_UNROLL
  for (int neighbour = 0; neighbour < Unit::kRowEndMask / Unit::kRowFirstMask; ++neighbour) {
    const int mask = neighbour * Unit::kRowFirstMask;
    AW_UNROLL
    for (int at = 0; at < K * kTileShare; at += 2) {
      const int k = at / kTileShare, j = at % kTileShare;
      const T* row = b + (k * kTile + (Unit::col(j) ^ neighbour)) * pitch;
      AW_UNROLL
      for (int m = 0; m < M; ++m) {
        const float left[2] = {shuffle_xor(a[m][k].share[j], mask), shuffle_xor(a[m][k].share[j + 1], mask)};
        AW_UNROLL
        for (int n = 0; n < N; ++n) {
          AW_UNROLL
          for (int i = 0; i < kTileShare; ++i) {
            c[m][n].share[i] += left[i % 2] * to_float(row[n * kTile + Unit::col(i)]);
          }
        }
      }
    }
  }
}

#endif

// multiply(), for when all warps of the block call it together, and warp w has the (w % kWarpsDown)th part of a and the
// (w / kWarpsDown)th part of b. Some cards have matrix units only for that.
template <int kDepth, int kWarpsDown, int M, int N, class T>
AW_DEVICE void multiply_by_block(Tile (&c)[M][N], const T* a, const T* b) {
#if AW_USE_BLOCK_MATRIX
  if constexpr (sizeof(T) == 2 && kWarpsDown == 2 && kThreads % (4 * kWarpSize) == 0) {
    constexpr int pitch = kPitch<T, kDepth>;
    a += (Unit::a_half() - warp_index() % 2) * M * kTile * pitch + Unit::k();
    b += (Unit::b_half() - warp_index() / 2 % 2) * N * kTile * pitch + Unit::k();
    const auto word = [](const T* rows, int row) { return *reinterpret_cast<const u32*>(rows + row * pitch); };
    AW_UNROLL
    for (int k = 0; k < kDepth; k += kTile) {
      Words<2> left[M];
      AW_UNROLL
      for (int m = 0; m < M; ++m)
        left[m] = {{word(a + k, m * kTile + Unit::a_row(0)), word(a + k, m * kTile + Unit::a_row(1))}};
      AW_UNROLL
      for (int n = 0; n < N; ++n) {
        const Words<2> right = {{word(b + k, n * kTile + Unit::b_row(0)), word(b + k, n * kTile + Unit::b_row(1))}};
        AW_UNROLL
        for (int m = 0; m < M; ++m) Unit::multiply(T{}, c[m][n].share, left[m], right);
      }
    }
    return;
  }
#endif
  multiply<kDepth>(c, a, b);
}

// Combines one value from each of the lanes that share a row.
template <class Combine>
AW_DEVICE float row_reduce(float value, Combine combine) {
  return warp_reduce<Unit::kRowFirstMask, Unit::kRowEndMask>(value, combine);
}

// Calls visit(turn, row, col) for each of this thread's Vectors of a block of rows.
template <int kBlockThreads, int kRowCount, int kLength, class T, class Visit>
AW_DEVICE void for_own_vectors(Visit visit) {
  constexpr int kPerVector = sizeof(Vector) / sizeof(T);
  constexpr int kPerRow = kLength / kPerVector;
  constexpr int kVectors = kRowCount * kPerRow;
  constexpr bool kWholeRows = kBlockThreads % kPerRow == 0;  // then a thread stays in one column, known at once
  AW_UNROLL
  for (int first = 0; first < kVectors; first += kBlockThreads) {
    const u32 index = kWholeRows ? thread_index() : first + thread_index();
    const int row = int(index / kPerRow) + (kWholeRows ? first / kPerRow : 0);
    const int col = int(index % kPerRow) * kPerVector;
    if (first + kBlockThreads <= kVectors || row < kRowCount) visit(first / kBlockThreads, row, col);
  }
}

// The whole block starts to copy kRowCount rows of kLength into shared memory. source(row, col) gives an element's
// address and valid(row, col) whether it exists; the others become zero.
template <int kBlockThreads, int kRowCount, int kLength, class T, class Source, class Valid>
AW_DEVICE void copy_rows_async(T* to, Source source, Valid valid) {
#if AW_USE_ASYNC_COPY
  for_own_vectors<kBlockThreads, kRowCount, kLength, T>([&](int, int row, int col) {
    copy_async(to + row * kPitch<T, kLength> + col, source(row, col), valid(row, col));
  });
#else
  // All loads are under way before the first store waits for one.
  Vector loaded[divide_up(kRowCount * kLength * sizeof(T) / sizeof(Vector), kBlockThreads)];
  for_own_vectors<kBlockThreads, kRowCount, kLength, T>(
      [&](int turn, int row, int col) { loaded[turn] = load_or_zero(source(row, col), valid(row, col)); });
  for_own_vectors<kBlockThreads, kRowCount, kLength, T>(
      [&](int turn, int row, int col) { store_vector(to + row * kPitch<T, kLength> + col, loaded[turn]); });
#endif
}

}  // namespace anywarp
