#include "runtime/offload/expert_reader.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/gemm/panel.h"
#include "ops/dispatch.h"

namespace anywarp {
namespace {

class ExpertReader {
 public:
  ExpertReader(ExpertFiles files, const std::vector<ops::Experts::Slice>& slices)
      : files_(std::move(files)), pool_(ops::cpu_of(slices[0].down.tensor().device()).pool()) {
    int64_t inner = 0;
    int64_t outer = 0;
    for (const ops::Experts::Slice& slice : slices) {
      const int64_t rows = slice.gate_up.outputs();
      cut(&ExpertFiles::gate, inner, slice.gate_up, 0);
      cut(&ExpertFiles::up, inner, slice.has_own_up() ? slice.up : slice.gate_up, slice.has_own_up() ? 0 : rows);
      cut(&ExpertFiles::down, outer, slice.down, 0);
      for (const auto set : slice.sets()) sets_.push_back(slice.*set);
      inner += rows;
      outer += slice.down.rows();
    }
  }

  void operator()(std::span<const ops::ExpertCache::Fill> fills) const {
    if (fills[0].is_first) {  // those come first
      pool_.run(std::ssize(fills) * std::ssize(sets_), [&](int64_t task, int /*thread*/) {
        const ops::ExpertCache::Fill& fill = fills[task / sets_.size()];
        const Tensor member = sets_[task % sets_.size()].members(fill.slot, 1).tensor();
        if (fill.is_first) std::memset(member.data(), 0, member.bytes());  // for the padding
      });
    }
    pool_.run(std::ssize(fills) * std::ssize(pieces_), [&](int64_t task, int /*thread*/) {
      read(pieces_[task % pieces_.size()], fills[task / pieces_.size()]);
    });
  }

 private:
  using Source = std::vector<Slice> ExpertFiles::*;

  // Some rows of one of an expert's matrices.
  struct Piece {
    Source source;
    int64_t stored_row;
    ops::Matrix set;
    int64_t row;
    int64_t rows;
  };

  // The stored rows from `stored_row` on are the set's from `row` on, for as many as it has outputs.
  void cut(Source source, int64_t stored_row, const ops::Matrix& set, int64_t row) {
    constexpr int64_t kPieceBytes = 256 << 10;
    // Whole strips, so that no two threads write the same cache lines.
    const int64_t most = round_up(ceil_div(kPieceBytes * set.rows(), set.member_bytes()), cpu::kStripRows);
    for (int64_t done = 0; done < set.outputs(); done += most)
      pieces_.push_back({source, stored_row + done, set, row + done, std::min(most, set.outputs() - done)});
  }

  void read(const Piece& piece, const ops::ExpertCache::Fill& fill) const {
    const Slice& stored = (files_.*piece.source)[fill.stored];
    const ops::Matrix& set = piece.set;
    if (set.quantized()) {
      thread_local QuantRows rows;  // each keeps its memory, since this runs inside a step
      stored.read_quantized(piece.stored_row, piece.rows, rows);
      return cpu::pack_rows(set.quant_panels(fill.slot), piece.row, rows);
    }
    thread_local std::vector<std::byte> values;
    values.resize(piece.rows * set.cols() * size_of(set.dtype()));
    stored.read(piece.stored_row * set.cols(), piece.rows * set.cols(), values.data(), set.dtype());
    cpu::pack_rows(set.panels(fill.slot), piece.row, piece.rows, values.data());
  }

  ExpertFiles files_;
  ThreadPool& pool_;
  std::vector<ops::Matrix> sets_;
  std::vector<Piece> pieces_;  // of one expert
};

}  // namespace

ops::ExpertCache::Reader make_expert_reader(ExpertFiles files, const std::vector<ops::Experts::Slice>& slices) {
  return ExpertReader(std::move(files), slices);
}

}  // namespace anywarp
