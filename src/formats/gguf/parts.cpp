#include "formats/gguf/parts.h"

#include "formats/model_folder.h"

namespace anywarp::gguf {
namespace {

constexpr int64_t kMaxParts = 65535;

// An unsplit file says 0, 1 or nothing.
int64_t part_count(const Json& settings) { return settings["split.count"].integer_or(0, 0, kMaxParts); }

}  // namespace

Parts::Parts(const fs::path& path) {
  const int64_t count = part_count(files_.emplace_back(path).settings());
  if (count <= 1) {
    add_tensors(first());
  } else {
    files_.clear();
    open_siblings(path, count);
  }
}

const Parts::Tensor* Parts::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

void Parts::open_siblings(const fs::path& path, int64_t count) {
  const std::vector<fs::path> paths = find_gguf_parts(path);
  if (std::ssize(paths) != count)
    throw Error(Status::kBadModel,
                "{} is one of {} parts, but its name does not say so. Name the parts NAME-00001-of-{}.gguf and so on.",
                path.string(), count, std::to_string(100000 + count).substr(1));
  for (int64_t number = 0; number < count; ++number) {
    const Json& settings = files_.emplace_back(paths[number]).settings();
    if (part_count(settings) != count || settings["split.no"].integer(0, kMaxParts) != number)
      throw Error(Status::kBadModel, "{} is not part {} of {}, as its name says. Download the model again.",
                  paths[number].string(), number + 1, count);
    add_tensors(files_.back());
  }
  const Json total = first().settings()["split.tensors.count"];
  if (total.integer_or(std::ssize(tensors_), 0, kMaxTensors) != std::ssize(tensors_))
    throw total.invalid(format("{}, the number of tensors in all parts", tensors_.size()));
}

void Parts::add_tensors(const File& file) {
  if (std::ssize(tensors_) + std::ssize(file.tensors()) > kMaxTensors)
    throw Error(Status::kBadModel, "The parts of {} hold more than {} tensors. Download the model again.",
                path().string(), kMaxTensors);
  for (const TensorEntry& entry : file.tensors())
    if (const auto [known, fresh] = tensors_.emplace(entry.name, Tensor{&file.input(), &entry}); !fresh)
      throw Error(Status::kBadModel, "Tensor {} is stored twice, in {} and in {}. Download the model again.",
                  entry.name, known->second.file->name(), file.input().name());
}

}  // namespace anywarp::gguf
