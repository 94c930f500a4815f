// What the sorts share. Each row of [rows, length] is sorted by itself, and equal keys keep their order. Keys are moved
// as bits, so float64 needs no arithmetic of its own. Constants: Bits, kFloat.
#pragma once

#include "kernels/gpu/arrays/array_values.h"

namespace anywarp::arrays {

struct SortArguments {
  const Bits* keys;
  Bits* sorted_keys;
  const u32* places;   // where each key first stood. If null, where it stands now
  u32* sorted_places;  // may be null
  u32* counts;         // of the radix sort: [rows, digits, pieces]
  Long rows;
  Long length;
  Long span;  // a piece of a row; or for short rows, their length as a power of two
  Long pieces;
  Long shift;  // of the digit
  Long mark;   // the bits of infinity; or for integers, those of the least
};

// Bits that compare as the keys do. The two zeros are equal, and every NaN is last.
AW_DEVICE Bits ordered(Bits key, const SortArguments& args) {
  if constexpr (kFloat) {
    constexpr Bits kSign = Bits(1) << (8 * sizeof(Bits) - 1);
    const Bits size = key & Bits(~kSign);
    return size > Bits(args.mark) ? Bits(~Bits(0)) : key > kSign ? Bits(~key) : Bits(size | kSign);
  } else {
    return key ^ Bits(args.mark);
  }
}

constexpr int kDigits = 256;
constexpr int kGroup = 32;  // threads that rank their keys together
constexpr int kGroups = kThreads / kGroup;

AW_DEVICE u32 digit_of(Bits key, const SortArguments& args) { return u32(ordered(key, args) >> int(args.shift)) & 255; }

// The keys of this block of the radix sort.
struct Piece {
  Long row_start;
  u32 begin;
  u32 count;
  Long slot;  // of this thread's digit in `counts`
};

AW_DEVICE Piece own_piece(const SortArguments& args) {
  static_assert(kThreads == kDigits);
  const Long row = block_x() / args.pieces, piece = block_x() % args.pieces;
  return {row * args.length, u32(piece * args.span), u32(smaller_of(args.span, args.length - piece * args.span)),
          (row * kDigits + thread_index()) * args.pieces + piece};
}

}  // namespace anywarp::arrays
