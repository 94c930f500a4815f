// The part of Weights that shares a layer's experts out among the card, the host, its memory nodes and the files.
#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/offload/expert_reader.h"
#include "runtime/weights.h"

namespace anywarp {
namespace {

// One kernel serves all of a set, so it stays packed only if all are packed alike. Else this notes one that differs.
std::optional<ops::Matrix::Packing> common_packing(std::span<const Slice> parts, std::string& first_unlike) {
  const std::optional<QuantType>& type = parts[0].tensor().quant;
  const auto unlike = std::ranges::find_if(
      parts, [&](const Slice& part) { return part.tensor().quant != type || !part.tensor().column_order.empty(); });
  if (unlike != parts.end() && first_unlike.empty()) first_unlike = unlike->whole().name;
  if (unlike != parts.end() || !type) return std::nullopt;
  return ops::Matrix::Packing{*type, {}};
}

}  // namespace

struct Weights::StoredExperts {
  DType dtype;
  int64_t width;
  int64_t hidden;
  ExpertFiles files;
  std::optional<ops::Matrix::Packing> gate_packing;
  std::optional<ops::Matrix::Packing> up_packing;
  std::optional<ops::Matrix::Packing> down_packing;

  // Whether the gate and the up half are one set.
  bool fused() const {
    return gate_packing && up_packing ? gate_packing->type == up_packing->type : !gate_packing && !up_packing;
  }

  ops::Experts::Slice lay_out(const std::shared_ptr<Storage>& storage, int64_t count, int64_t inner_rows,
                              int64_t down_rows) const {
    ops::Experts::Slice sets{
        {storage, dtype, (fused() ? 2 : 1) * inner_rows, hidden, /*gated=*/fused(), gate_packing, count},
        {storage, dtype, down_rows, width, /*gated=*/false, down_packing, count}};
    if (!fused()) sets.up = {storage, dtype, inner_rows, hidden, /*gated=*/false, up_packing, count};
    return sets;
  }
};

int64_t Weights::ExpertTotals::reads() const {
  int64_t sum = 0;
  for (const auto& cache : caches) sum += cache->reads();
  return sum;
}

// How many of a layer's experts on the CPU are in memory at once.
int64_t Weights::slots_for(int64_t experts) {
  owed_slots_ += (1 - placement_.left_in_files.expert_share) * static_cast<double>(experts);
  const int64_t slots = std::clamp<int64_t>(static_cast<int64_t>(owed_slots_), 1, experts);
  owed_slots_ -= static_cast<double>(slots);
  return slots;
}

ops::Experts Weights::hold_experts(const std::shared_ptr<Storage>& storage, const StoredExperts& stored, int64_t first,
                                   int64_t end) {
  constexpr int64_t kStrip = 32;  // rows that the CPU multiplies together
  ops::Experts held{.first = first};
  if (first == end) return held;
  const bool divides = !storage->device().is_gpu() && placement_.nodes.size() > 1 &&
                       std::min(stored.width, stored.hidden) >= kStrip * std::ssize(placement_.nodes);
  const int64_t members = storage->device().is_gpu() ? end - first : slots_for(end - first);
  const int64_t slices = divides ? std::ssize(placement_.nodes) : 1;
  while (divides && std::ssize(on_nodes_) < slices) on_nodes_.push_back(std::make_shared<Storage>(storage->device()));
  for (int64_t slice = 0; slice < slices; ++slice) {
    const auto run_of = [&](int64_t rows) {
      const int64_t start = rows / kStrip * slice / slices * kStrip;
      return std::pair{start, (slice + 1 == slices ? rows : rows / kStrip * (slice + 1) / slices * kStrip) - start};
    };
    const auto [inner_start, inner_rows] = run_of(stored.width);
    const auto [down_start, down_rows] = run_of(stored.hidden);
    const auto& sets =
        held.slices.emplace_back(stored.lay_out(divides ? on_nodes_[slice] : storage, members, inner_rows, down_rows));
    if (members < end - first) {
      for (const auto set : sets.sets()) count_weights(sets.*set, end - first);
      continue;
    }
    for (int64_t expert = first; expert < end; ++expert) {
      const std::array halves{stored.files.gate[expert], stored.files.up[expert]};
      fill(sets.gate_up.members(expert - first, 1), std::span(halves).first(sets.has_own_up() ? 1 : 2), inner_start,
           inner_rows);
      if (sets.has_own_up())
        fill(sets.up.members(expert - first, 1), std::span(halves).last(1), inner_start, inner_rows);
      fill(sets.down.members(expert - first, 1), std::span(stored.files.down).subspan(expert, 1), down_start,
           down_rows);
    }
  }
  if (members < end - first) {
    held.cache =
        std::make_shared<ops::ExpertCache>(end - first, members, first, make_expert_reader(stored.files, held.slices));
    experts_.caches.push_back(held.cache);
    experts_.file_count += held.count() - members;
    experts_.file_bytes += (held.count() - members) * (held.bytes() / members);
  }
  experts_.count += members;
  experts_.bytes += held.bytes();
  if (storage == on_host_) {
    experts_.host_count += members;
    experts_.host_bytes += held.bytes();
    experts_.last_on_host = held;
  }
  return held;
}

ops::Experts::Biases Weights::expert_biases(const std::string& name, const Split& split, const StoredExperts& stored) {
  const auto table = [&](std::initializer_list<const char*> modules, const Extent& rows) {
    std::vector<Part> parts;
    for (int64_t expert = 0; expert < split.groups(); ++expert) {
      for (const char* module : modules)
        parts.push_back({format("{}.{}.{}.bias", name, split.share.groups.first + expert, module), rows});
    }
    return vector(parts).reshape({split.groups(), std::ssize(modules) * rows.held()});
  };
  ops::Experts::Biases biases;
  biases.gate_up =
      stored.fused() ? table({"gate_proj", "up_proj"}, split.members()) : table({"gate_proj"}, split.members());
  if (!stored.fused()) biases.up = table({"up_proj"}, split.members());
  // Where ranks divide each expert, their sum must have it once.
  if (split.share.members.first == 0) biases.down = table({"down_proj"}, stored.hidden);
  return biases;
}

Weights::LayerExperts Weights::experts(const std::string& name, const Split& split, int64_t hidden,
                                       const MlpSpec& each) {
  const int64_t count = split.groups();
  const int64_t width = split.members().held();
  StoredExperts stored{dtype_, width, hidden};
  for (int64_t expert = 0; expert < count; ++expert) {
    const std::string prefix = format("{}.{}.", name, split.share.groups.first + expert);
    stored.files.gate.push_back(matrix_slice({prefix + "gate_proj.weight", split.members()}, hidden));
    stored.files.up.push_back(matrix_slice({prefix + "up_proj.weight", split.members()}, hidden));
    stored.files.down.push_back(matrix_slice({prefix + "down_proj.weight", hidden}, split.members()));
  }
  stored.gate_packing = common_packing(stored.files.gate, first_unlike_expert_);
  stored.up_packing = common_packing(stored.files.up, first_unlike_expert_);
  stored.down_packing = common_packing(stored.files.down, first_unlike_expert_);
  const size_t turn = experts_.layers.size();
  experts_.layers.push_back(
      {count, ops::Experts{{stored.lay_out(std::make_shared<Storage>(device()), 1, width, hidden)}}.bytes()});
  int64_t here = count;
  if (storage_ == own_ && on_host_) here = turn < placement_.card_experts.size() ? placement_.card_experts[turn] : 0;
  LayerExperts held{hold_experts(storage_, stored, 0, here), hold_experts(on_host_, stored, here, count), name};
  held.here.activation = held.on_host.activation = each.activation;
  if (each.bias) held.here.biases = expert_biases(name, split, stored);
  if (each.bias && held.on_host) {  // the card keeps its copy, for the experts that are streamed to it
    const int64_t counted = parameters_;
    const std::shared_ptr<Storage> layers = std::exchange(storage_, on_host_);
    held.on_host.biases = expert_biases(name, split, stored);
    storage_ = layers;
    parameters_ = counted;
  }
  return held;
}

std::vector<int64_t> Weights::bytes_by_node() const {
  std::vector<int64_t> sizes(on_nodes_.size());
  std::ranges::transform(on_nodes_, sizes.begin(), &Storage::bytes);
  return sizes;
}

int64_t Weights::node_bytes() const {
  const std::vector<int64_t> sizes = bytes_by_node();
  return std::reduce(sizes.begin(), sizes.end());
}

}  // namespace anywarp
