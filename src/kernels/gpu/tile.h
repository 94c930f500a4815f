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

// multiply_chained() reads b across its rows, an element at a time. With kSpread above 1, each kSpread tiles of the
// result take their columns in turn, and one access serves them all. This gives the column of b that a tile's has.
template <int kSpread>
AW_DEVICE int spread_col(int tile, int col) {
  return tile / kSpread * (kSpread * kTile) + col * kSpread + tile % kSpread;
}

// An operand in shared memory, with the axis of the sum last or first.
template <int kPitchElements, bool kDepthFirst, class T>
struct SharedOperand {
  using Element = T;
  static constexpr int kRowPitch = kPitchElements;
  static constexpr bool kAcross = kDepthFirst;
  const T* data;

  // `index` is a row of the product for its left operand, and a column for its right one.
  AW_DEVICE const T* at(int index, int k) const {
    return kDepthFirst ? data + k * kPitchElements + index : data + index * kPitchElements + k;
  }
};

#if AW_USE_MATRIX

using Unit = native::MatrixUnit;

// A lane holds this many k of each of its rows of an operand, so this many lanes share such a row.
constexpr int kDepthShare = sizeof(Unit::Operand) / 2 / Unit::kOperandRows;
constexpr int kDepthParts = kTile / kDepthShare;

// The unit's own loads if it has them, else element by element through its maps.
#ifdef AW_NATIVE_OPERAND_LOADS
using Operands = native::OperandLoads;
constexpr int kWidestSpread = 1;
#else
constexpr int kWidestSpread = sizeof(Unit::Operand) <= 16 ? 8 : 4;  // at most 32 registers of b at a time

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

// c += a b, for SharedOperands of 16 M rows and 16 N columns. `Sums` is a Tile, or for i8x2 its like of int.
template <int kDepth, int M, int N, class Sums, class A, class B>
AW_DEVICE void multiply_operands(Sums (&c)[M][N], A a, B b) {
  AW_UNROLL
  for (int k = 0; k < kDepth; k += kTile) {
    Unit::Operand left[M];
    AW_UNROLL
    for (int m = 0; m < M; ++m) {
      if constexpr (A::kAcross) {
        left[m] = Operands::a_across(a.at(m * kTile, k), A::kRowPitch);
      } else {
        left[m] = Operands::a(a.at(m * kTile, k), A::kRowPitch);
      }
    }
    AW_UNROLL
    for (int n = 0; n < N; ++n) {
      Unit::Operand right;
      if constexpr (B::kAcross) {
        right = Operands::b_across(b.at(n * kTile, k), B::kRowPitch);
      } else {
        right = Operands::b(b.at(n * kTile, k), B::kRowPitch);
      }
      AW_UNROLL
      for (int m = 0; m < M; ++m) Unit::multiply(typename A::Element{}, c[m][n].share, left[m], right);
    }
  }
}

// A result as the left operand of the next product.
template <class T, bool kFinite>
AW_DEVICE Unit::Operand chained(const Tile& tile) {
  const auto narrow = [](float low, float high) { return kFinite ? pack_finite<T>(low, high) : pack<T>(low, high); };
#ifdef AW_NATIVE_CHAINED
  return Unit::chained(tile.share, narrow);
#else
  constexpr int kOwn = kTileShare / 2;
  Unit::Operand operand;
  AW_UNROLL
  for (int i = 0; i < kOwn; ++i) {
    const u32 own = narrow(tile.share[2 * i], tile.share[2 * i + 1]);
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

// The B operands of kSpread tiles, from 16 rows of b.
template <int kSpread, class U = Unit, class T>
AW_DEVICE void load_chained(Unit::Operand (&right)[kSpread], const T* b, int pitch) {
  if constexpr (kSpread == 1) {
    right[0] = Operands::b_chained(b, pitch);
  } else {
    using Run = Words<kSpread / 2>;
    const auto run = [&](int i) {
      return *reinterpret_cast<const Run*>(b + U::chained_k(U::b_k(i)) * pitch + U::b_col(i) * kSpread);
    };
    AW_UNROLL
    for (int i = 0; i < int(sizeof(Unit::Operand) / 4); ++i) {
      const Run low = run(2 * i), high = run(2 * i + 1);
      AW_UNROLL
      for (int n = 0; n < kSpread; ++n)
        right[n].word[i] = select_bytes(low.word[n / 2], high.word[n / 2], n % 2 ? 0x07060302u : 0x05040100u);
    }
  }
}

// c += a b, for a: [16 M][16 K] left in registers by an earlier product, and b: [16 K][16 N] in shared memory.
// With kFinite, a is rounded by pack_finite(). If kLength is set, b is some columns of rows of that length.
template <int kSpread = 1, bool kFinite = false, int kLength = 0, int M, int N, int K, class T>
AW_DEVICE void multiply_chained(Tile (&c)[M][N], const Tile (&a)[M][K], const T* b) {
  constexpr int pitch = kPitch < T, kLength != 0 ? kLength : kTile * N > ;
  AW_UNROLL
  for (int k = 0; k < K; ++k) {
    Unit::Operand left[M];
    AW_UNROLL
    for (int m = 0; m < M; ++m) left[m] = chained<T, kFinite>(a[m][k]);
    AW_UNROLL
    for (int n = 0; n < N; n += kSpread) {
      Unit::Operand right[kSpread];
      load_chained(right, b + k * kTile * pitch + n * kTile, pitch);
      AW_UNROLL
      for (int i = 0; i < kSpread * M; ++i) Unit::multiply(T{}, c[i % M][n + i / M].share, left[i % M], right[i / M]);
      if (sizeof right > 64) keep_order();  // loading the next ones early would spill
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

constexpr int kWidestSpread = 8;

// A few consecutive k of one row, in the form that multiplies fastest.
template <class T>
struct DepthRun {
  static constexpr int kLength = 4;
  float values[kLength];

  AW_DEVICE void load(const T* from) { load_run(values, from); }
  AW_DEVICE float dot(const DepthRun& other, float sum) const {
    AW_UNROLL
    for (int k = 0; k < kLength; ++k) sum += values[k] * other.values[k];
    return sum;
  }
};

#if AW_USE_FLOAT16_DOT
template <>
struct DepthRun<f16> {
  static constexpr int kLength = 8;
  Vector pairs;

  AW_DEVICE void load(const f16* from) { pairs = load_vector(from); }
  AW_DEVICE float dot(const DepthRun& other, float sum) const {
    AW_UNROLL
    for (int i = 0; i < 4; ++i) sum = native::dot_float16(pairs.word[i], other.pairs.word[i], sum);
    return sum;
  }
};
#endif

// One k at a time, for operands of two types or with the axis of the sum first.
struct DepthStep {
  static constexpr int kLength = 1;
  float value;

  template <class T>
  AW_DEVICE void load(const T* from) {
    value = to_float(*from);
  }
  AW_DEVICE float dot(const DepthStep& other, float sum) const { return sum + value * other.value; }
};

template <class A, class B>
struct DepthOf {
  using Run = DepthStep;
};
template <int kPitchOfA, int kPitchOfB, class T>
struct DepthOf<SharedOperand<kPitchOfA, false, T>, SharedOperand<kPitchOfB, false, T> > {
  using Run = DepthRun<T>;
};

template <int kDepth, int M, int N, class Sums, class A, class B>
AW_DEVICE void multiply_operands(Sums (&c)[M][N], A a, B b) {
  using Run = typename DepthOf<A, B>::Run;
  AW_NO_UNROLL
  for (int k = 0; k < kDepth; k += Run::kLength) {
    Run left[M][2];
    AW_UNROLL
    for (int i = 0; i < 2 * M; ++i) left[i / 2][i % 2].load(a.at(i / 2 * kTile + Unit::row(i % 2), k));
    AW_UNROLL
    for (int n = 0; n < N; ++n) {
      AW_UNROLL
      for (int i = 0; i < kTileShare; i += 2) {
        Run right;
        right.load(b.at(n * kTile + Unit::col(i), k));
        AW_UNROLL
        for (int j = 0; j < 2 * M; ++j) {
          float& sum = c[j / 2][n].share[i + j % 2];
          sum = left[j / 2][j % 2].dot(right, sum);
        }
      }
    }
  }
}

template <int kSpread = 1, bool kFinite = false, int kLength = 0, int M, int N, int K, class T>
AW_DEVICE void multiply_chained(Tile (&c)[M][N], const Tile (&a)[M][K], const T* b) {
  constexpr int pitch = kPitch < T, kLength != 0 ? kLength : kTile * N > ;
  constexpr int kRun = kSpread * sizeof(T) > sizeof(Vector) ? kSpread / 2 : kSpread;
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
        for (int n = 0; n < N; n += kRun) {
          AW_UNROLL
          for (int i = 0; i < kTileShare; i += 2) {
            float right[kRun];
            load_run(right, row + spread_col<kSpread>(n, Unit::col(i)));
            AW_UNROLL
            for (int r = 0; r < 2 * kRun; ++r) c[m][n + r / 2].share[i + r % 2] += left[r % 2] * right[r / 2];
          }
        }
      }
    }
  }
}

#endif

// c += a b^T, for a: [16 M][kDepth] and b: [16 N][kDepth] in shared memory.
template <int kDepth, int M, int N, class T>
AW_DEVICE void multiply(Tile (&c)[M][N], const T* a, const T* b) {
  using Rows = SharedOperand<kPitch<T, kDepth>, false, T>;
  multiply_operands<kDepth>(c, Rows{a}, Rows{b});
}

// multiply(), for when all warps of the block call it together, and warp w has the (w % kWarpsDown)th part of a and the
// (w / kWarpsDown)th part of b. Some cards have matrix units only for that. It takes kDepth of the rows' kLength
// columns.
template <int kLength, int kWarpsDown, int kDepth = kLength, int M, int N, class T>
AW_DEVICE void multiply_by_block(Tile (&c)[M][N], const T* a, const T* b) {
#if AW_USE_BLOCK_MATRIX
  if constexpr (sizeof(T) == 2 && kWarpsDown == 2 && kThreads % (4 * kWarpSize) == 0) {
    constexpr int pitch = kPitch<T, kLength>;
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
  using Rows = SharedOperand<kPitch<T, kLength>, false, T>;
  multiply_operands<kDepth>(c, Rows{a}, Rows{b});
}

// Combines one value from each of the lanes that share a row.
template <class Combine>
AW_DEVICE float row_reduce(float value, Combine combine) {
  return warp_reduce<Unit::kRowFirstMask, Unit::kRowEndMask>(value, combine);
}

}  // namespace anywarp
