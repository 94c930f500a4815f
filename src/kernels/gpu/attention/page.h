// One KV head's part of a page: its keys [kPageTokens][kDim], then its values. In an 8-bit cache the keys' scales
// [kPageTokens] and the values' follow. Constants: Element, kKvHeads, kDim, kQuantized, kFp8.
#pragma once

#include "kernels/gpu/attention/cache_decode.h"
#include "kernels/shared/arguments.h"

namespace anywarp {

constexpr int kKeyPart = 0, kValuePart = 1;
constexpr int kScaleBytes = !kQuantized ? 0 : kDim < kv::kLeastWideScaleDim ? 1 : 2;
constexpr int kPartBytes = kPageTokens * kDim * (kQuantized ? 1 : int(sizeof(Element)));

struct Page {
  Code* bytes;

  AW_DEVICE Page(const AttentionArguments& args, int page, int kv_head)
      : bytes(static_cast<Code*>(args.cache) +
              (i64(page) * kKvHeads + kv_head) * (2 * (kPartBytes + kPageTokens * kScaleBytes))) {}

  AW_DEVICE Code* codes(int part) const { return bytes + part * kPartBytes; }
  AW_DEVICE Element* elements(int part) const { return reinterpret_cast<Element*>(codes(part)); }

  // The stored bits of a row's scale.
  AW_DEVICE u32 scale(int part, int row) const {
    const int index = part * kPageTokens + row;
    return kScaleBytes == 2 ? reinterpret_cast<const u16*>(codes(2))[index] : codes(2)[index];
  }
  AW_DEVICE void set_scale(int part, int row, u32 stored) const {
    const int index = part * kPageTokens + row;
    if (kScaleBytes == 2) reinterpret_cast<u16*>(codes(2))[index] = u16(stored);
    if (kScaleBytes == 1) codes(2)[index] = Code(stored);
  }

  // Where column `col` lies in a row of codes. Each 16 bytes hold 8 columns of the row's first half and 8 of its
  // second, so that the threads that decode them write to different banks of shared memory.
  static AW_DEVICE int place_of(int col) { return col % (kDim / 2) / 8 * 16 + col / (kDim / 2) * 8 + col % 8; }
};

AW_DEVICE float static_scale(const AttentionArguments& args, int part) {
  return part == kKeyPart ? args.key_scale : args.value_scale;
}

}  // namespace anywarp
