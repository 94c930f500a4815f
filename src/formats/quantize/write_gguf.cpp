#include "formats/quantize/write_gguf.h"

#include <algorithm>
#include <cstring>

#include "core/math.h"
#include "formats/quantize/encode.h"
#include "formats/quantize/header.h"
#include "formats/quantize/new_file.h"
#include "formats/quantize/pieces.h"
#include "formats/quantize/search.h"

namespace anywarp::gguf {
namespace {

constexpr int64_t kTaskWeights = 1 << 16;
constexpr int64_t kTasksBetweenReports = 128;  // for each thread

// Rows [first, first + count) as the file holds them.
std::vector<char> file_rows(const QuantizingCheckpoint& checkpoint, const Piece& piece, const TensorType& type,
                            int64_t first, int64_t count) {
  std::vector<char> bytes(count * type.row_bytes(piece.cols));
  QuantRows rows;
  if (piece.kept != nullptr) {
    checkpoint.read_quantized(*piece.kept, first, count, rows);
    encode_rows(rows, bytes.data());
    return bytes;
  }
  std::vector<float> values(count * piece.cols);
  piece.read(first, count, values.data());
  if (type.quant) {
    rows.reshape(*type.quant, count, piece.cols);
    quantize(checkpoint.isa(), values.data(), rows);
    encode_rows(rows, bytes.data());
  } else if (type.dtype == DType::kInt32) {
    const std::vector<int32_t> integers(values.begin(), values.end());
    std::memcpy(bytes.data(), integers.data(), bytes.size());
  } else {
    convert(bytes.data(), type.dtype, values.data(), DType::kFloat32, std::ssize(values));
  }
  return bytes;
}

}  // namespace

Written write(const QuantizingCheckpoint& checkpoint, const Description& description, const fs::path& path,
              ThreadPool& pool, const std::function<void(int64_t, int64_t)>& progress) {
  const Contents contents = lay_out(checkpoint, description);
  const std::vector<TensorEntry>& entries = contents.entries;
  const std::string header = encode_header(contents.keys, entries);
  const int64_t start = std::ssize(header);
  Written written{.bytes = start + round_up(entries.back().offset + entries.back().bytes, kDefaultAlignment)};

  NewFile file(path);
  file.reserve(written.bytes);
  file.write(0, header.data(), start);
  for (const Piece& piece : contents.pieces) {  // a reader takes these with the header
    const TensorEntry& entry = entries[piece.entry];
    if (description.tables.contains(entry.name))
      file.write(start + entry.offset, file_rows(checkpoint, piece, *entry.type, 0, piece.rows).data(), entry.bytes);
  }
  description.check(file.readable_path());

  int64_t bytes_done = start;
  for (const Piece& piece : contents.pieces) {
    const TensorEntry& entry = entries[piece.entry];
    if (description.tables.contains(entry.name)) continue;
    const int64_t row_bytes = entry.type->row_bytes(piece.cols);
    const int64_t task_rows = round_up(ceil_div(kTaskWeights, piece.cols), piece.row_unit);
    const int64_t batch_rows = task_rows * kTasksBetweenReports * pool.size();
    for (int64_t done = 0; done < piece.rows; done += batch_rows) {
      progress(bytes_done + done * row_bytes, written.bytes);
      pool.run(ceil_div(std::min(batch_rows, piece.rows - done), task_rows), [&](int64_t task, int /*thread*/) {
        const int64_t first = done + task * task_rows;
        const std::vector<char> bytes =
            file_rows(checkpoint, piece, *entry.type, first, std::min(task_rows, piece.rows - first));
        file.write(start + entry.offset + (piece.first_row + first) * row_bytes, bytes.data(), std::ssize(bytes));
      });
    }
    bytes_done += piece.rows * row_bytes;
    written.parameters += piece.rows * piece.cols;
    if (piece.first_row == 0) ++written.tensors[std::string(entry.type->name)];
  }
  progress(written.bytes, written.bytes);
  file.publish();
  return written;
}

}  // namespace anywarp::gguf
