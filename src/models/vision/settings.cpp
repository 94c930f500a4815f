#include "models/vision/settings.h"

#include <algorithm>
#include <cmath>

#include "kernels/shared/batch.h"
#include "models/config/checks.h"

namespace anywarp {

void read_channels(const Json& mean, const Json& deviation, VisionSpec& spec) {
  const auto read = [](const Json& list, double least, std::array<float, 3>& values) {
    if (!list) return;
    const std::vector<Json> items = list.items();
    if (items.size() != values.size()) throw list.invalid("a list of three numbers");
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(items[i].number(least, 255));
  };
  read(mean, -255, spec.mean);
  read(deviation, 1e-6, spec.deviation);
}

void read_processor(const Json& processor, VisionSpec& spec) {
  for (const char* key : {"do_rescale", "do_normalize"}) {
    if (const Json step = processor[key]; !step.boolean_or(true)) throw step.unsupported("Only true is supported.");
  }
  if (const Json factor = processor["rescale_factor"]; std::abs(factor.number_or(1.0 / 255, 0, 1) * 255 - 1) > 1e-6)
    throw factor.unsupported("Only 1/255 is supported.");
  read_channels(processor["image_mean"], processor["image_std"], spec);
  Resizing::Filter& filter = spec.resizing.filter;
  filter = static_cast<Resizing::Filter>(processor["resample"].size_or(filter, Resizing::kBicubic));
}

bool is_exact_gelu(const Json& name) {
  check_choice(name, {"gelu", "gelu_pytorch_tanh", "gelu_new"});
  return name && name.string() == "gelu";
}

void check_tower(const VisionSpec& spec, const fs::path& file) {
  const auto expect = [&](bool holds, const std::string& fault) {
    if (!holds) throw Error(Status::kUnsupported, "In {}, {}, which is not supported.", file.string(), fault);
  };
  expect(spec.hidden_size % spec.heads == 0 && spec.head_dim() % (spec.theta > 0 ? 4 : 2) == 0 &&
             spec.head_dim() <= kMaxHeadDim,
         format("the vision tower has {} heads in a width of {}", spec.heads, spec.hidden_size));
  expect(spec.resizing.tile % spec.token_side() == 0,
         format("tiles of {} pixels are cut into tokens of {}", spec.resizing.tile, spec.token_side()));
  expect(
      spec.resizing.tile == 0 || spec.resizing.tile == spec.table_side * spec.patch,
      format("tiles have {} pixels, but the tower is made for {}", spec.resizing.tile, spec.table_side * spec.patch));
  expect(std::ranges::adjacent_find(spec.deepstack, std::greater_equal<>()) == spec.deepstack.end(),
         format("the deepstack layers {} are out of order", join(spec.deepstack)));
}

}  // namespace anywarp
