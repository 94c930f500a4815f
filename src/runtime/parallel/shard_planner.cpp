#include "runtime/parallel/shard_planner.h"

#include <algorithm>
#include <numeric>

#include "core/math.h"

namespace anywarp {
namespace {

// Splits `total` into whole units, as evenly as possible. Later parts get the remainder, as rank 0 has the embedding.
Run part_of(int64_t total, int64_t unit, int64_t part, int64_t parts) {
  const auto edge = [&](int64_t i) { return std::min(ceil_div(total, unit) * i / parts * unit, total); };
  return {edge(part), edge(part + 1) - edge(part)};
}

std::string describe(const Axis& axis) {
  if (axis.kind == Axis::kHeads)
    return format("its {} {}, in {} groups,", axis.groups * axis.members, axis.subject, axis.groups);
  return format(axis.kind == Axis::kWidth ? "the {} columns of its {}" : "its {} {}", axis.groups, axis.subject);
}

}  // namespace

Run vocabulary_run(int64_t tokens, int rank, int ranks) {
  const int64_t count = ceil_div(tokens, ranks);
  return {std::min(rank * count, tokens - count), count};
}

void ShardPlanner::observe(const StoredTensor& tensor, const Extent& rows, const Extent& cols) {
  const double count = std::accumulate(tensor.shape.begin(), tensor.shape.end(), 1.0, std::multiplies<>());
  const double bytes =
      count * (tensor.quant ? (tensor.quant->bits + 0.5) / 8 : static_cast<double>(size_of(tensor.dtype)));
  const Extent& side = cols.split() ? cols : rows;
  if (!side.split()) {
    uncut_bytes_ += tensor.name.starts_with("model.layers.") ? bytes : 0;
    return;
  }
  const Axis& axis = side.split().value().axis;
  Survey& survey = surveys_[axis];
  if (axis.kind == Axis::kVocabulary) return;  // it is split evenly, and not balanced against the layers
  survey.bytes += bytes;
  const auto known = std::ranges::find_if(survey.sides, [&](const auto& other) { return other.first.is_like(side); });
  (known != survey.sides.end() ? *known : survey.sides.emplace_back(side, 0)).second += bytes;
  if (!cols.split()) return;
  survey.columns = cols;
  survey.act_order = survey.act_order || !tensor.column_order.empty();
  if (!tensor.quant) return;
  survey.least_unit = std::lcm(survey.least_unit, tensor.quant->column_unit());
  survey.best_unit =
      std::lcm(survey.best_unit, tensor.quant->span < cols.whole() ? tensor.quant->span : survey.least_unit);
}

bool ShardPlanner::Survey::deals_evenly(int64_t unit, int ranks) const {
  constexpr double kSlack = 1.03;
  return static_cast<double>(ceil_div(ceil_div(columns.whole(), unit), ranks) * unit * ranks) <=
         kSlack * columns.whole();
}

// A part of every expert gives all ranks the same work for any token. Whole experts do so only on average.
bool ShardPlanner::narrows_experts(const Axis& axis, const Survey& survey, int ranks) {
  return !survey.act_order && (survey.deals_evenly(survey.unit_for(ranks), ranks) || axis.groups < ranks);
}

// With fewer groups than ranks, several ranks keep the same key head and divide its query heads.
Share ShardPlanner::heads_of(const Axis& axis, const Survey& survey, int rank, int ranks) {
  const auto unit = [&](int64_t heads) {
    return survey.least_unit /
           std::gcd(survey.least_unit, heads * survey.columns.whole() / (axis.groups * axis.members));
  };
  if (axis.groups >= ranks)
    return {part_of(axis.groups, unit(axis.tiled ? 1 : axis.members), rank, ranks), {0, axis.members}};
  for (int64_t group = 0;; ++group) {
    const Run keepers = part_of(ranks, 1, group, axis.groups);
    if (rank < keepers.first + keepers.count)
      return {{group, 1}, part_of(axis.members, unit(1), rank - keepers.first, keepers.count)};
  }
}

std::vector<ShardPlanner::Shares> ShardPlanner::deal(int ranks) const {
  std::vector<Shares> dealt(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    for (const auto& [axis, survey] : surveys_) {
      Share share{{0, axis.groups}, {0, axis.members}};
      if (axis.kind == Axis::kHeads) {
        share = heads_of(axis, survey, rank, ranks);
      } else if (axis.kind == Axis::kVocabulary) {
        share.groups = vocabulary_run(axis.groups, rank, ranks);
      } else if (axis.kind == Axis::kWidth) {
        share.groups = part_of(axis.groups, survey.unit_for(ranks), rank, ranks);
      } else if (narrows_experts(axis, survey, ranks)) {
        share.members = part_of(axis.members, survey.unit_for(ranks), rank, ranks);
      } else {
        share.groups = part_of(axis.groups, 1, rank, ranks);
      }
      dealt[rank][axis] = share;
    }
  }
  return dealt;
}

// Why this split cannot work, or an empty string if it can.
std::string ShardPlanner::obstacle(const std::vector<Shares>& dealt) const {
  for (const auto& [axis, survey] : surveys_) {
    if (axis.kind == Axis::kVocabulary) continue;
    const int64_t unit = survey.least_unit;
    for (const Shares& shares : dealt) {
      const Share& share = shares.at(axis);
      const bool holds_enough =
          share.groups.count * share.members.count > 0 || (axis.may_be_empty && !survey.act_order);
      const auto is_whole_blocks = [&](Run run) { return run.first % unit == 0 && run.count % unit == 0; };
      if (holds_enough && std::ranges::all_of(survey.columns.runs(share), is_whole_blocks)) continue;
      return format("{} do not go round{}", describe(axis),
                    unit > 1 ? format(" in quantised blocks of {} columns", unit) : "");
    }
  }
  return {};
}

double ShardPlanner::bytes_of(const Shares& shares) const {
  double total = uncut_bytes_;
  for (const auto& [axis, survey] : surveys_) {
    const Share& share = shares.at(axis);
    const double of_experts = axis.kind == Axis::kExperts ? static_cast<double>(share.groups.count) / axis.groups : 1;
    for (const auto& [side, bytes] : survey.sides)
      total += bytes * of_experts * total_of(side.runs(share)) / side.whole();
  }
  return total;
}

// A rank that has more heads than the others gets less of the MLP, or of the experts.
void ShardPlanner::level(std::vector<Shares>& dealt) const {
  constexpr double kSlack = 1.05;
  const auto ranks = static_cast<int>(dealt.size());
  double all = uncut_bytes_;
  for (const auto& entry : surveys_) all += entry.second.bytes;
  const auto largest = std::ranges::max_element(surveys_, {}, [](const auto& entry) {
    return entry.first.kind == Axis::kHeads || entry.first.may_be_empty ? 0 : entry.second.bytes;
  });
  const Axis& axis = largest->first;
  const Survey& survey = largest->second;
  const bool narrows = axis.kind == Axis::kExperts && narrows_experts(axis, survey, ranks);
  const int64_t unit = axis.kind == Axis::kExperts && !narrows ? 1 : survey.unit_for(ranks);
  const double unit_bytes = survey.bytes * unit / (narrows ? axis.members : axis.groups);
  const auto run_of = [&](Shares& shares) -> Run& { return narrows ? shares[axis].members : shares[axis].groups; };
  for (;;) {
    const auto [light, heavy] =
        std::ranges::minmax_element(dealt, {}, [&](const Shares& one) { return bytes_of(one); });
    if (bytes_of(*heavy) <= kSlack * all / ranks || bytes_of(*heavy) - bytes_of(*light) <= kSlack * unit_bytes ||
        run_of(*heavy).count <= unit)
      break;
    run_of(*heavy).count -= unit;
    run_of(*light).count += unit;
  }
  for (int rank = 1; rank < ranks; ++rank)
    run_of(dealt[rank]).first = run_of(dealt[rank - 1]).first + run_of(dealt[rank - 1]).count;
}

Sharding ShardPlanner::plan(int rank, int ranks) const {
  std::vector<Shares> dealt = deal(ranks);
  if (const std::string reason = obstacle(dealt); !reason.empty()) {
    const auto works = [&](int size) { return obstacle(deal(size)).empty(); };
    int fewer = ranks - 1;
    while (fewer > 1 && !works(fewer)) --fewer;
    int more = ranks + 1;
    while (more <= kMaxRanks && !works(more)) ++more;
    throw Error(Status::kInvalidArgument,
                "This model cannot be split among {} ranks: {}. Use --tensor-parallel-size {}{}.", ranks, reason, fewer,
                more <= kMaxRanks ? format(" or {}", more) : "");
  }
  level(dealt);
  return {rank, ranks, std::move(dealt[rank])};
}

}  // namespace anywarp
