// An input is one GGUF file, or the two parts of a split one.
#include "exercise.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace anywarp::fuzz;
  const std::vector<std::string_view> parts = pieces_of(data, size);
  if (parts.size() == 1) {
    exercise(write("model.gguf", parts[0]));
  } else {
    write("model-00002-of-00002.gguf", parts[1]);
    exercise(write("model-00001-of-00002.gguf", parts[0]));
  }
  return 0;
}
