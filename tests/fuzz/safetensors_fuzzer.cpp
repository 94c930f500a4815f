// An input is config.json and then one of:
//  - a safetensors file, as it is;
//  - lines of "NAME TYPE SIZE...", and bytes to fill those tensors with. From these a well-formed file is made: a
//    mutated shape would otherwise never get past the check of the offsets to the code that unpacks it.
//    ModelOpt's hf_quant_config.json may follow.
#include <sstream>

#include "core/format.h"
#include "exercise.h"

namespace {

std::string well_formed(std::string_view listing, std::string_view filling) {
  constexpr int64_t kMaxBytes = 1 << 16;
  std::vector<std::string> entries;
  std::string data;
  for (const std::string& line : anywarp::split(listing, '\n')) {
    std::istringstream words(line);
    std::string name;
    std::string type;
    words >> name >> type;
    int64_t bytes = type.ends_with("64") ? 8 : type.ends_with("32") ? 4 : type.ends_with("16") ? 2 : 1;
    std::vector<int64_t> shape;
    for (uint16_t size = 0; bytes <= kMaxBytes && words >> size; bytes *= size) shape.push_back(size);
    if (std::ssize(data) + bytes > kMaxBytes) break;
    const size_t start = data.size();
    data += filling.substr(std::min(start, filling.size()), bytes);
    data.resize(start + bytes);
    entries.push_back(anywarp::format(R"("{}":{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]})", name, type,
                                      anywarp::join(shape), start, data.size()));
  }
  const std::string header = '{' + anywarp::join(entries) + '}';
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace anywarp::fuzz;
  const std::vector<std::string_view> pieces = pieces_of(data, size);
  if (pieces.size() < 2) return 0;
  write("config.json", pieces[0]);
  const anywarp::fs::path beside = write("hf_quant_config.json", pieces.back());
  if (pieces.size() < 4) anywarp::fs::remove(beside);
  exercise(write("model.safetensors", pieces.size() == 2 ? std::string(pieces[1]) : well_formed(pieces[1], pieces[2])));
  return 0;
}
