// Lets the Python tests see exactly what the readers give.
//
//   anywarp_unpack MODEL [NAME ROWS COLS]...
//
// For each tensor it writes a line that names its quantised type, or "dense", then its values as float32. COLS is 0 for
// a vector. At the end it checks that no tensor was left out.
#include <iostream>

#include "models/model.h"

namespace anywarp {
namespace {

void unpack(Checkpoint& checkpoint, const std::string& name, int64_t rows, int64_t cols) {
  const StoredTensor tensor = checkpoint.expect(name, cols == 0 ? std::vector{rows} : std::vector{rows, cols});
  std::vector<float> values(rows * std::max<int64_t>(cols, 1));
  // In growing pieces, which begin and end anywhere in a row, a word, a head and a block.
  for (int64_t first = 0, count = 7; first < std::ssize(values); first += count, count = count * 3 + 1)
    checkpoint.read(tensor, first, std::min(count, std::ssize(values) - first), &values[first], DType::kFloat32);
  std::cout << (tensor.quant ? tensor.quant->name : "dense") << '\n';
  std::cout.write(reinterpret_cast<const char*>(values.data()), std::ssize(values) * size_of(DType::kFloat32));
}

}  // namespace
}  // namespace anywarp

int main(int count, char** arguments) {
  try {
    const auto checkpoint = anywarp::open_model(count > 1 ? arguments[1] : "").checkpoint;
    for (int i = 2; i + 2 < count; i += 3)
      anywarp::unpack(*checkpoint, arguments[i], std::stoll(arguments[i + 1]), std::stoll(arguments[i + 2]));
    checkpoint->check_all_used();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
