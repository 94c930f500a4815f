#include "formats/sharing/shares.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/math.h"
#include "formats/expert_names.h"

namespace anywarp::sharing {
namespace {

enum Axis { kWhole, kQueries, kKeys, kDeltaChannels, kDeltaValues, kMlp, kShared, kExpert, kVocabulary, kAxes };

struct Role {
  std::string_view module;
  Axis axis = kWhole;
  bool cuts_columns = false;
};

// By the end of a module's name. Every rank holds all of any other tensor.
constexpr Role kRoles[] = {{"self_attn.q_proj", kQueries},
                           {"self_attn.q_b_proj", kQueries},
                           {"self_attn.kv_b_proj", kQueries},
                           {"self_attn.k_proj", kKeys},
                           {"self_attn.v_proj", kKeys},
                           {"self_attn.o_proj", kQueries, true},
                           {"linear_attn.in_proj_qkv", kDeltaChannels},
                           {"linear_attn.conv1d", kDeltaChannels},
                           {"linear_attn.in_proj_z", kDeltaValues},
                           {"linear_attn.in_proj_a", kDeltaValues},
                           {"linear_attn.in_proj_b", kDeltaValues},
                           {"linear_attn.A_log", kDeltaValues},
                           {"linear_attn.dt_bias", kDeltaValues},
                           {"linear_attn.out_proj", kDeltaValues, true},
                           {".gate_proj", kMlp},
                           {".up_proj", kMlp},
                           {".down_proj", kMlp, true},
                           {"lm_head", kVocabulary}};

Role role_of(const std::string& name) {
  std::string_view module = name;
  if (module.ends_with(".weight") || module.ends_with(".bias")) module = module.substr(0, module.rfind('.'));
  const auto* const found =
      std::ranges::find_if(kRoles, [&](const Role& role) { return module.ends_with(role.module); });
  Role role = found == std::end(kRoles) ? Role{} : *found;
  if (role.axis == kMlp && ExpertName::parse(name)) role.axis = kExpert;
  if (role.axis == kMlp && name.find(".shared_expert") != std::string::npos) role.axis = kShared;
  return role;
}

struct HeadLayout {
  int64_t groups;
  int64_t members;  // of a group
  bool tiled;       // the groups take turns

  int64_t heads() const { return groups * members; }
};

// Latent attention's heads all read one latent, which every rank keeps.
HeadLayout attention_layout(const ModelConfig& config) {
  if (config.latent.rank > 0) return {config.num_heads, 1, false};
  return {config.num_kv_heads, config.num_heads / config.num_kv_heads, false};
}

HeadLayout delta_layout(const ModelConfig& config) {
  const DeltaHeads& heads = config.delta.heads;
  return {heads.key_heads, heads.value_heads / std::max(heads.key_heads, 1), heads.tiled};
}

Run scaled(Run run, int64_t width, int64_t start = 0) { return {start + run.first * width, run.count * width}; }

// Of heads that are `width` wide and lie from `start` on.
void append_heads(std::vector<Run>& runs, HeadLayout layout, HeadShare share, int64_t width, int64_t start = 0) {
  const Run outer = layout.tiled ? share.members : share.groups;
  const Run inner = layout.tiled ? share.groups : share.members;
  const int64_t pitch = (layout.tiled ? layout.groups : layout.members) * width;
  for (int64_t i = outer.first; i < outer.first + outer.count; ++i) {
    const Run run = scaled(inner, width, start + i * pitch);
    if (!runs.empty() && runs.back().first + runs.back().count == run.first) {
      runs.back().count += run.count;
    } else {
      runs.push_back(run);
    }
  }
}

std::vector<Run> runs_of(Axis axis, int64_t length, const ModelConfig& config, const Share& share) {
  const HeadLayout attention = attention_layout(config);
  const DeltaHeads& delta = config.delta.heads;
  std::vector<Run> runs;
  switch (axis) {
    case kQueries: append_heads(runs, attention, share.attention, length / attention.heads()); return runs;
    case kKeys: return {scaled(share.attention.groups, length / attention.groups)};
    case kDeltaValues: append_heads(runs, delta_layout(config), share.delta, length / delta.value_heads); return runs;
    case kDeltaChannels:
      runs = {scaled(share.delta.groups, delta.key_dim), scaled(share.delta.groups, delta.key_dim, delta.key_width())};
      append_heads(runs, delta_layout(config), share.delta, delta.value_dim, 2 * delta.key_width());
      return runs;
    case kMlp: return {share.mlp};
    case kShared: return {share.shared_expert};
    case kExpert: return {share.expert_width};
    case kVocabulary: return {share.vocabulary};
    default: return {{0, length}};
  }
}

// Whole units, as evenly as can be. The later parts get what is over, since rank 0 has the embedding too.
Run part_of(int64_t total, int64_t unit, int64_t part, int64_t parts) {
  const auto edge = [&](int64_t i) { return std::min(ceil_div(total, unit) * i / parts * unit, total); };
  return {edge(part), edge(part + 1) - edge(part)};
}

// Of all the tensors that are cut along one axis.
struct Survey {
  double bytes = 0;
  int64_t length = 0;
  int64_t least_unit = 1;           // columns between which a quantised block may be cut
  int64_t best_unit = kQuantChunk;  // ...and between which no scale is repeated and no row padded
  bool act_order = false;

  void add(const StoredTensor& tensor, bool cuts_columns) {
    const double count = std::accumulate(tensor.shape.begin(), tensor.shape.end(), 1.0, std::multiplies<>());
    bytes += count * (tensor.quant ? (tensor.quant->bits + 0.5) / 8 : static_cast<double>(size_of(tensor.dtype)));
    if (length == 0) length = tensor.shape[0];
    if (!cuts_columns) return;
    length = tensor.shape[1];
    act_order = act_order || !tensor.column_order.empty();
    if (!tensor.quant) return;
    least_unit = std::lcm(least_unit, tensor.quant->group > 0 ? tensor.quant->span : kQuantChunk);
    best_unit = std::lcm(best_unit, tensor.quant->span < length ? tensor.quant->span : least_unit);
  }

  bool deals_evenly(int64_t unit, int ranks) const {
    constexpr double kSlack = 1.03;
    return static_cast<double>(ceil_div(ceil_div(length, unit), ranks) * unit * ranks) <= kSlack * length;
  }
  int64_t unit_for(int ranks) const { return deals_evenly(best_unit, ranks) ? best_unit : least_unit; }
};

class ShardPlanner {
 public:
  ShardPlanner(const ModelConfig& config, const Tensors& tensors) : config_(config) {
    for (const auto& [name, tensor] : tensors) {
      const Role role = role_of(name);
      if (!name.starts_with("model.layers.") || (role.cuts_columns && tensor.shape.size() == 1)) continue;
      surveys_[role.axis].add(tensor, role.cuts_columns);
    }
  }

  std::vector<Share> deal(int ranks) const {
    std::vector<Share> shares(ranks);
    const int64_t experts = config_.mixture.routing.experts;
    const int64_t words = config_.vocab_size;
    for (int rank = 0; rank < ranks; ++rank) {
      const auto width = [&](Axis axis) {
        return part_of(surveys_[axis].length, surveys_[axis].unit_for(ranks), rank, ranks);
      };
      shares[rank] = {.attention = heads_of(kQueries, attention_layout(config_), rank, ranks),
                      .delta = heads_of(kDeltaValues, delta_layout(config_), rank, ranks),
                      .mlp = width(kMlp),
                      .shared_expert = width(kShared),
                      .expert_width = narrows_experts(ranks) ? width(kExpert) : Run{0, config_.mixture.width},
                      .experts = narrows_experts(ranks) ? Run{0, experts} : part_of(experts, 1, rank, ranks),
                      .vocabulary = {RankConfig::vocab_offset(words, rank, ranks), ceil_div(words, ranks)}};
    }
    return shares;
  }

  // Empty if there is none.
  std::string obstacle(const std::vector<Share>& shares) const {
    const HeadLayout attention = attention_layout(config_);
    const std::pair<Axis, std::string> subjects[] = {
        {kQueries, format("its {} attention heads, in {} groups,", attention.heads(), attention.groups)},
        {kDeltaValues, format("its {} recurrent heads, in {} groups,", config_.delta.heads.value_heads,
                              config_.delta.heads.key_heads)},
        {kMlp, format("the {} columns of its MLP", surveys_[kMlp].length)},
        {kShared, format("the {} columns of its shared expert", surveys_[kShared].length)},
        {kExpert, format("its {} experts", config_.mixture.routing.experts)}};
    for (const auto& [axis, subject] : subjects) {
      const Survey& survey = surveys_[axis];
      if (survey.length == 0) continue;
      const bool may_lack = axis == kShared && !survey.act_order;
      const auto is_sound = [&, cut = axis](const Share& share) {
        const std::vector<Run> runs = runs_of(cut, survey.length, config_, share);
        return (may_lack || held(cut, share) > 0) && std::ranges::all_of(runs, [&](Run run) {
                 return run.first % survey.least_unit == 0 && run.count % survey.least_unit == 0;
               });
      };
      if (std::ranges::all_of(shares, is_sound)) continue;
      return format("{} do not go round{}", subject,
                    survey.least_unit > 1 ? format(" in quantised blocks of {} columns", survey.least_unit) : "");
    }
    return {};
  }

  // A rank that has more heads than the others gets less of the MLP, or of the experts.
  void level(std::vector<Share>& shares) const {
    constexpr double kSlack = 1.05;
    const auto ranks = static_cast<int>(shares.size());
    const Axis axis = surveys_[kExpert].bytes > surveys_[kMlp].bytes ? kExpert : kMlp;
    const bool by_number = axis == kExpert && !narrows_experts(ranks);
    Run Share::*const run = by_number ? &Share::experts : axis == kExpert ? &Share::expert_width : &Share::mlp;
    const int64_t unit = by_number ? 1 : surveys_[axis].unit_for(ranks);
    const double unit_bytes =
        surveys_[axis].bytes * unit / (by_number ? config_.mixture.routing.experts : surveys_[axis].length);
    double all = 0;
    for (const Survey& survey : surveys_) all += survey.bytes;
    for (;;) {
      const auto [light, heavy] = std::ranges::minmax_element(shares, {}, [&](const Share& one) { return bytes(one); });
      if (bytes(*heavy) <= kSlack * all / ranks || bytes(*heavy) - bytes(*light) <= kSlack * unit_bytes ||
          ((*heavy).*run).count <= unit)
        break;
      ((*heavy).*run).count -= unit;
      ((*light).*run).count += unit;
    }
    for (int rank = 1; rank < ranks; ++rank)
      (shares[rank].*run).first = (shares[rank - 1].*run).first + (shares[rank - 1].*run).count;
  }

 private:
  // A part of every expert gives all ranks the same work for any token. Whole experts do so only on average.
  bool narrows_experts(int ranks) const {
    const Survey& survey = surveys_[kExpert];
    return !survey.act_order &&
           (survey.deals_evenly(survey.unit_for(ranks), ranks) || config_.mixture.routing.experts < ranks);
  }

  // With fewer groups than ranks, several ranks keep one key head and divide its members.
  HeadShare heads_of(Axis axis, HeadLayout layout, int rank, int ranks) const {
    const Survey& survey = surveys_[axis];
    if (survey.length == 0) return {{0, layout.groups}, {0, layout.members}};
    const auto unit = [&](int64_t heads) {
      return survey.least_unit / std::gcd(survey.least_unit, heads * survey.length / layout.heads());
    };
    if (layout.groups >= ranks)
      return {part_of(layout.groups, unit(layout.tiled ? 1 : layout.members), rank, ranks), {0, layout.members}};
    for (int64_t group = 0;; ++group) {
      const Run keepers = part_of(ranks, 1, group, layout.groups);
      if (rank < keepers.first + keepers.count)
        return {{group, 1}, part_of(layout.members, unit(1), rank - keepers.first, keepers.count)};
    }
  }

  // From 0 to 1.
  double held(Axis axis, const Share& share) const {
    double count = 0;
    for (const Run run : runs_of(axis, surveys_[axis].length, config_, share)) count += run.count;
    if (axis == kExpert) count *= static_cast<double>(share.experts.count) / config_.mixture.routing.experts;
    return count / surveys_[axis].length;
  }

  double bytes(const Share& share) const {
    double total = 0;
    for (int axis = 0; axis < kAxes; ++axis)
      total += surveys_[axis].length > 0 ? surveys_[axis].bytes * held(static_cast<Axis>(axis), share) : 0;
    return total;
  }

  const ModelConfig& config_;
  std::array<Survey, kAxes> surveys_;
};

}  // namespace

std::vector<Share> deal_shares(const ModelConfig& config, const Tensors& tensors, int ranks) {
  const ShardPlanner planner(config, tensors);
  std::vector<Share> shares = planner.deal(ranks);
  if (const std::string obstacle = planner.obstacle(shares); !obstacle.empty()) {
    const auto works = [&](int size) { return planner.obstacle(planner.deal(size)).empty(); };
    int fewer = ranks - 1;
    while (fewer > 1 && !works(fewer)) --fewer;
    int more = ranks + 1;
    while (more <= kMaxRanks && !works(more)) ++more;
    throw Error(Status::kInvalidArgument,
                "This model cannot be split among {} ranks: {}. Use --tensor-parallel-size {}{}.", ranks, obstacle,
                fewer, more <= kMaxRanks ? format(" or {}", more) : "");
  }
  planner.level(shares);
  return shares;
}

Cut cut_of(const StoredTensor& tensor, const ModelConfig& config, const Share& share) {
  const Role role = role_of(tensor.name);
  if (role.axis == kWhole || (role.axis == kExpert && share.expert_width.count == config.mixture.width)) return {};
  if (!role.cuts_columns) return {.rows = runs_of(role.axis, tensor.shape[0], config, share)};
  if (tensor.shape.size() == 1) return {.added_once = true};
  return {.columns = runs_of(role.axis, tensor.shape[1], config, share)};
}

ModelConfig config_of(ModelConfig config, const Share& share) {
  const auto size = [](Run run) { return static_cast<int>(run.count); };
  config.num_kv_heads = size(share.attention.groups);
  config.num_heads = config.num_kv_heads * size(share.attention.members);
  config.delta.heads.key_heads = size(share.delta.groups);
  config.delta.heads.value_heads = config.delta.heads.key_heads * size(share.delta.members);
  config.intermediate_size = size(share.mlp);
  config.mixture.shared_width = size(share.shared_expert);
  config.mixture.width = size(share.expert_width);
  config.rank.first_expert = static_cast<int>(share.experts.first);
  config.rank.absent_experts = config.mixture.routing.experts - size(share.experts);
  config.tie_word_embeddings = false;
  return config;
}

}  // namespace anywarp::sharing
