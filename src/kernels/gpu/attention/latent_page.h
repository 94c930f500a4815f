// A page of latent attention's cache: [kPageTokens][kCacheRow], each row a latent and then a rotary key. In an 8-bit
// cache the scales follow: [kPageTokens][kRowGroups]. Constants: Element, kPaddedRank, kPaddedRotary, kQuantized, kFp8.
#pragma once

#include "kernels/gpu/attention/cache_decode.h"
#include "kernels/shared/arguments.h"

namespace anywarp {

constexpr int kCacheRow = kPaddedRank + kPaddedRotary;
constexpr int kRowGroups = (kCacheRow + kv::kLatentGroup - 1) / kv::kLatentGroup;
constexpr int kPageBytes = kPageTokens * (kQuantized ? kCacheRow + 2 * kRowGroups : kCacheRow * int(sizeof(Element)));
static_assert(kPaddedRank % kv::kLatentGroup == 0, "the rotary key, which can be far larger, has scales of its own");

// A row of a page, and those after it.
struct LatentRows {
  Code* page;
  int first;

  AW_DEVICE LatentRows(const LatentArguments& args, int page_number, int row)
      : page(static_cast<Code*>(args.cache) + i64(page_number) * kPageBytes), first(row) {}

  AW_DEVICE Element* elements() const { return reinterpret_cast<Element*>(page) + first * kCacheRow; }
  AW_DEVICE Code* codes() const { return page + first * kCacheRow; }
  AW_DEVICE u16* scales() const { return reinterpret_cast<u16*>(page + kPageTokens * kCacheRow) + first * kRowGroups; }
};

}  // namespace anywarp
