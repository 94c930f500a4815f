// Uses every primitive once, with another value in every lane, so that the host can tell whether a card has them right.
// Constants: kMultipliesBFloat16.
#include "device/gpu/probe_layout.h"
#include "kernels/gpu/tile.h"

namespace anywarp {

using Results = float (*)[probe::kLength];

template <class T>
struct alignas(16) Operand {
  T rows[kTile][kPitch<T, probe::kDepth>];
};

template <class T>
AW_DEVICE void store_tile(Operand<T>& to, const float (&from)[kTile][probe::kDepth]) {
  const int row = thread_index() / kTile;
  for (int k = thread_index() % kTile; k < probe::kDepth; k += kTile) to.rows[row][k] = from_float<T>(from[row][k]);
}

// a b^T, the peak of each of its rows, and (a b^T) v. Then the product of the finer a and b.
template <class T>
AW_DEVICE void multiply_tiles(const probe::Inputs& in, Results results) {
  auto& operands = shared_memory<Operand<T>[3], kSharedBytes>();
  T* const v = operands[2].rows[0];
  const int row = thread_index() / kTile, col = thread_index() % kTile;
  store_tile(operands[0], in.a[0]);
  store_tile(operands[1], in.b[0]);
  v[row * kPitch<T, kTile> + col] = from_float<T>(in.v[row][col]);
  barrier();
  Tile product[1][1] = {}, second[1][1] = {}, fine[1][1] = {};
  multiply<probe::kDepth>(product, operands[0].rows[0], operands[1].rows[0]);
  multiply_chained(second, product, v);
  barrier();
  store_tile(operands[0], in.a[1]);
  store_tile(operands[1], in.b[1]);
  barrier();
  multiply<probe::kDepth>(fine, operands[0].rows[0], operands[1].rows[0]);
  AW_UNROLL
  for (int i = 0; i < kTileShare; ++i) {
    float peak = -infinity();
    AW_UNROLL
    for (int j = 0; j < kTileShare; ++j) {
      if (Unit::row_slot(j) == Unit::row_slot(i)) peak = fmaxf(peak, product[0][0].share[j]);
    }
    peak = row_reduce(peak, Max{});
    if (warp_index() != kThreads / kWarpSize - 1) continue;
    const int at = Unit::row(i) * kTile + Unit::col(i);
    results[probe::kProduct][at] = product[0][0].share[i];
    results[probe::kRowPeak][at] = peak;
    results[probe::kChained][at] = second[0][0].share[i];
    results[probe::kFineProduct][at] = fine[0][0].share[i];
  }
}

#if AW_USE_MATRIX_INT8
// How many of this thread's sums differ from plain ones. They start too large for a float32 to hold them.
AW_DEVICE int int8_faults(const probe::Inputs& in) {
  constexpr int kStart = 1 << 28, pitch = kPitch<i8x2, kTile>;
  auto& operands = shared_memory<i8x2[2][kTile][pitch], kSharedBytes>();
  for (int side = 0; side < 2; ++side)
    operands[side][thread_index() / kTile][thread_index() % kTile].bits = u16(in.bytes[side][thread_index()]);
  barrier();
  int sums[kTileShare], faults = 0;
  AW_UNROLL
  for (int& sum : sums) sum = kStart;
  Unit::multiply(i8x2{}, sums, Operands::a(operands[0][0], pitch), Operands::b(operands[1][0], pitch));
  const auto byte = [&](int side, int row, int k) {
    return int(u32(in.bytes[side][row * kTile + k / 2]) << (24 - k % 2 * 8)) >> 24;
  };
  AW_UNROLL
  for (int i = 0; i < kTileShare; ++i) {
    AW_NO_UNROLL
    for (int k = 0; k < 2 * kTile; ++k) sums[i] -= byte(0, Unit::row(i), k) * byte(1, Unit::col(i), k);
    faults += sums[i] != kStart;
  }
  return faults;
}
#endif

#if AW_USE_BLOCK_MATRIX
// How many of this thread's sums differ from plain ones, when warps share two tiles of a and two of b.
template <class T>
AW_DEVICE int quad_faults(const probe::Inputs& in) {
  auto& operands = shared_memory<Operand<T>[4], kSharedBytes>();
  const int down = warp_index() % 2, across = warp_index() / 2 % 2;
  barrier();
  for (int half = 0; half < 2; ++half) {
    store_tile(operands[half], in.a[half]);
    store_tile(operands[2 + half], in.b[half]);
  }
  barrier();
  Tile sums[1][1] = {};
  multiply_by_block<probe::kDepth, 2>(sums, operands[down].rows[0], operands[2 + across].rows[0]);
  int faults = 0;
  AW_UNROLL
  for (int i = 0; i < kTileShare; ++i) {
    float sum = sums[0][0].share[i];
    AW_NO_UNROLL
    for (int k = 0; k < probe::kDepth; ++k) sum -= in.a[down][Unit::row(i)][k] * in.b[across][Unit::col(i)][k];
    faults += !(fabsf(sum) < 2e-5f);
  }
  return faults;
}
#endif

#if AW_USE_GROUP_MATRIX
// How many of this thread's sums of a b differ from plain ones, for a with its depth last and b with it first.
// With kHeld, a is in registers.
template <class T, bool kHeld>
AW_DEVICE int group_faults(const probe::Inputs& in) {
  using Group = native::GroupUnit;
  using A = Group::Operand<Group::kRows, probe::kDepth>;
  using B = Group::Operand<probe::kDepth, Group::kCols>;
  const auto left = [&](int row, int k) { return in.a[0][row % kTile][(k + row / kTile) % probe::kDepth]; };
  const auto right = [&](int k, int col) { return in.b[0][col % kTile][(k + col / kTile) % probe::kDepth]; };
  T* const a = Group::aligned(reinterpret_cast<T*>(aw_dynamic_shared));
  T* const b = a + Group::kRows * probe::kDepth;
  barrier();
  for (int i = thread_index(); i < Group::kCols * probe::kDepth; i += kThreads) {
    const int index = i / probe::kDepth, k = i % probe::kDepth;
    if (index < Group::kRows) a[A::offset(index, k)] = from_float<T>(left(index, k));
    b[B::offset(k, index)] = from_float<T>(right(k, index));
  }
  barrier();
  float sums[Group::kCols / kTile * kTileShare] = {};
  Tile tiles[Group::kCols / kTile] = {};
  Group::begin();
  AW_UNROLL
  for (int k = 0; k < probe::kDepth; k += kTile) {
    if constexpr (kHeld) {
      Unit::Operand held[1];
      AW_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int row = warp_index() % Group::kWarps * kTile + Unit::row(2 * i), at = k + Unit::col(2 * i);
        held[0].word[i] = pack<T>(left(row, at), left(row, at + 1));
      }
      Group::hold(held);
      Group::multiply_held<Group::kCols / kTile, true>(T{}, tiles, held[0], B::descriptor(b, k, 0));
    } else {
      Group::multiply<false, true>(T{}, sums, A::descriptor(a, 0, k), B::descriptor(b, k, 0));
    }
  }
  Group::commit();
  Group::end(sums);
  AW_UNROLL
  for (int i = 0; i < Group::kCols / kTile * kTileShare && kHeld; ++i) {
    if (i % kTileShare == 0) Group::settle(tiles[i / kTileShare].share);
    sums[i] = tiles[i / kTileShare].share[i % kTileShare];
  }
  int faults = 0;
  AW_UNROLL
  for (int i = 0; i < Group::kCols / kTile * kTileShare; ++i) {
    const int row = warp_index() % Group::kWarps * kTile + Unit::row(i % kTileShare);
    const int col = i / kTileShare * kTile + Unit::col(i % kTileShare);
    AW_NO_UNROLL
    for (int k = 0; k < probe::kDepth; ++k) sums[i] -= left(row, k) * right(k, col);
    faults += !(fabsf(sums[i]) < 1e-3f);
  }
  return faults;
}

// The same for one FP8 product of small integers. `b` is [16][128 bytes], of which it takes the first 32.
AW_DEVICE int fp8_faults(const probe::Inputs& in) {
  using Group = native::GroupUnit;
  using B = Group::Operand<kTile, 64>;
  const auto two = [](const float* values) { return native::pack_e4m3(values[0], values[1]); };
  u16* const b = Group::aligned(reinterpret_cast<u16*>(aw_dynamic_shared));
  const int index = thread_index() / kTile, pair = thread_index() % kTile;
  b[B::offset(index, pair)] = u16(two(&in.b[0][index][2 * pair]));
  Group::publish();
  barrier();
  Unit::Operand held[1];
  AW_UNROLL
  for (int i = 0; i < 4; ++i) {
    const float* const four = &in.a[0][Unit::row(2 * i)][2 * Unit::col(2 * i)];
    held[0].word[i] = two(four) | two(four + 2) << 16;
  }
  Tile sums[1];
  Group::hold(held);
  Group::multiply_held<1, false, /*kAdds=*/false>(f8x2{}, sums, held[0], B::descriptor(b, 0, 0));
  Group::commit();
  Group::end(sums[0].share);
  int faults = 0;
  AW_UNROLL
  for (int i = 0; i < kTileShare; ++i) {
    float sum = sums[0].share[i];
    AW_NO_UNROLL
    for (int k = 0; k < probe::kDepth; ++k) sum -= in.a[0][Unit::row(i)][k] * in.b[0][Unit::col(i)][k];
    faults += sum != 0;
  }
  return faults;
}

// The tile starts one row down, so its last row lies outside the tensor.
AW_DEVICE int bulk_copy_faults(const probe::Inputs& in) {
  using Bulk = native::BulkUnit;
  constexpr int kRow = Bulk::kPanelBytes / 4;
  float* const tile = native::GroupUnit::aligned(reinterpret_cast<float*>(aw_dynamic_shared));
  auto& filled = *reinterpret_cast<Bulk::Barrier*>(tile + probe::kLength);
  const int i = thread_index();
  if (i == 0) {
    Bulk::init(filled, 1);
    Bulk::end_init();
  }
  barrier();
  if (i == 0) {
    Bulk::arrive_expecting(filled, sizeof in.values);
    Bulk::copy(tile, in.values_map, {0, 1, 0, 0}, filled);
  }
  Bulk::await_phase(filled, 0);
  return tile[i / kRow * kRow + Bulk::swizzled(i / kRow, i % kRow * 4) / 4] !=
         (i + kRow < probe::kLength ? in.values[i + kRow] : 0);
}
#endif

AW_DEVICE void use_basics(const probe::Inputs& in, Results results, int turn) {
  const int i = thread_index();
  const float x = in.values[i] / probe::kLength;
  results[probe::kTurns][i] = results[probe::kTurns][i] * 10 + float(turn);
  results[probe::kMaths][i] = rsqrtf(x) + silu(x) + expf(x) + logf(x);
  results[probe::kSine][i] = sinf(in.angles[i]);
  results[probe::kCosine][i] = cosf(in.angles[i]);
  results[probe::kAsBFloat16][i] = to_float(from_float<bf16>(in.edges[i]));
}

AW_DEVICE void use_shuffles(float value, Results results) {
  float shuffled = 0;
  AW_UNROLL
  for (int mask = 1; mask < kWarpSize; mask *= 2) shuffled += float(mask) * shuffle_xor(value, mask);
  results[probe::kShuffled][thread_index()] = shuffled;
  results[probe::kBlockSum][thread_index()] = block_reduce<kThreads>(value, Sum{});
}

AW_DEVICE void use_copies(const probe::Inputs& in, Results results) {
  const int i = thread_index();
  auto& copied = shared_memory<float[probe::kLength], kSharedBytes>();
  if (i < probe::kLength / 4) copy_async(copied + 4 * i, in.values + 4 * i, i % 2 == 0);
  commit_copies();
  await_copies<0>();
  barrier();
  results[probe::kCopied][i] =
      copied[probe::kLength - 1 - i] + element<float>(load_streaming(in.values + i / 4 * 4), 0);
}

AW_KERNEL probe_primitives(const probe::Arguments args) {
  begin_kernel();
  const probe::Inputs& in = *args.inputs;
  const Results results = args.results;
  const int i = thread_index(), part = args.part;
  if (part == probe::kBasics) use_basics(in, results, args.turn);
  if (part == probe::kShuffles) use_shuffles(in.values[i], results);
  if (part == probe::kCopies) use_copies(in, results);
  if (part == probe::kHalves) results[probe::kAsFloat16][i] = to_float(from_float<f16>(in.edges[i]));
  if (part == probe::kBytes) {
    results[probe::kDot][i] = float(dot_int8(in.bytes[0][i], in.bytes[1][i], i));
    const u32 selected = select_bytes(in.bytes[0][i], in.bytes[1][i], in.bytes[0][i ^ 1] & 0x07070707);
    results[probe::kSelected][i] = float(selected % 1000003u);
  }
  if (part == probe::kFloat16Tiles) multiply_tiles<f16>(in, results);
  if constexpr (kMultipliesBFloat16) {
    if (part == probe::kBFloat16Tiles) multiply_tiles<bf16>(in, results);
  }
#if AW_USE_BALLOT
  if (part == probe::kBallots) results[probe::kBallot][i] = float(native::ballot(~0u, in.bytes[0][i] & 1) % 1000003u);
#endif
#if AW_USE_MATRIX_INT8
  if (part == probe::kInt8Tiles) results[probe::kWrongSums][i] = float(int8_faults(in));
#endif
#if AW_USE_GROUP_MATRIX
  if (part == probe::kGroups)
    results[probe::kWrongSums][i] = float(group_faults<f16, false>(in) + group_faults<f16, true>(in));
  if (part == probe::kFp8Groups) results[probe::kWrongSums][i] = float(fp8_faults(in));
  if (part == probe::kBulkCopies) results[probe::kWrongSums][i] = float(bulk_copy_faults(in));
#endif
#if AW_USE_BLOCK_MATRIX
  if (part == probe::kQuads) results[probe::kWrongSums][i] = float(quad_faults<f16>(in) + quad_faults<bf16>(in));
#endif
}

// Fills the block's shared memory, and counts the words that another thread then finds wrong.
AW_DEVICE int wrong_words(u32* words, int count) {
  for (int at = thread_index(); at < count; at += probe::kLaunchThreads) words[at] = u32(at) + 1;
  barrier();
  int wrong = 0;
  for (int at = count - 1 - thread_index(); at >= 0; at -= probe::kLaunchThreads) wrong += words[at] != u32(at) + 1;
  barrier();
  return wrong;
}

// It has a block size of its own, and is in this source to save a compilation.
extern "C" __global__ void AW_LAUNCH_BOUNDS(192, 1) probe_launch(const probe::LaunchArguments args) {
  static_assert(probe::kLaunchThreads == 192, "the launch bounds differ");
  begin_kernel();
  const int i = thread_index(), block = (block_z() * grid_y() + block_y()) * grid_x() + block_x();
  if (i == probe::kLaunchThreads - 1) args.results[probe::kPlaces][block] += 1;

  // Reading first puts the old values into this core's cache, where a missing fence would leave them.
  float old = 0;
  for (int other = 0; other < probe::kBlocks; ++other) old += args.partials[other][i];
  args.partials[block][i] = old < 0 ? old : float(args.turn * (block + 1) + i);
  if (!arrives_last(args.counter, probe::kBlocks)) return;
  float total = 0;
  for (int other = 0; other < probe::kBlocks; ++other) total += args.partials[other][i];
  args.results[probe::kHandedOn][i] += total;

  AW_UNROLL
  for (int at = 0; at < probe::kTableLength; at += probe::kTableStep) {
    if (i == 0) args.results[probe::kTable][at / probe::kTableStep] = args.table[at];
  }
  u32* const words = reinterpret_cast<u32*>(aw_dynamic_shared);
  args.results[probe::kWrongWords][i] = float(wrong_words(words, args.shared_words));
  if (i < probe::kBinCount) words[i] = 0;
  barrier();
  atomicAdd(&words[i % probe::kBinCount], u32(i) + 1);
  barrier();
  if (i < probe::kBinCount) args.results[probe::kBins][i] = float(words[i]);
}

}  // namespace anywarp
