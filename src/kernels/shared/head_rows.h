// What happens to a head before and after sparse attention: pooling, a norm, the rotation, a gate, and the write to a
// cache. ops/sparse/head_rows.h describes each. Written for a team.
#pragma once

#include "kernels/shared/row_cache.h"

namespace anywarp::sparse {

constexpr int kMaxJobs = 4;
constexpr int kNoNorm = 0;
constexpr int kRmsNorm = 1;
constexpr int kLayerNorm = 2;

// [tokens, heads, dim]. Null if absent.
struct HeadsView {
  void* data;
  long long token_stride;
  long long head_stride;
  bool narrow;  // of the model's type, and not float32

  AW_DEVICE long long start(int token, int head) const { return token * token_stride + head * head_stride; }
};

struct HeadsWork {
  HeadsView from;
  HeadsView gates;
  HeadsView to;
  CachedRows cache;  // where the heads go if there is no `to`
  const float* gain;
  const float* bias;
  const float* angles;
  int heads;
  int dim;
  int column;  // of the first head, in the cache's row
  int room;    // of each head there, which is filled up with zeros
  int pitch;
  int norm;
  float eps;
  int rotary_first;
  int rotary_dim;
  float direction;  // of the rotation: 1 or -1
  bool interleaved;
};

struct HeadsArguments {
  HeadsWork jobs[kMaxJobs];
};

struct PoolArguments {
  HeadsWork job;     // of one head, with no `from` and no `angles`
  CachedRows terms;  // a row for each position: [values: series][scores: series, if any][angles], each job.room wide
  const float* score_bias;  // [ratio, series, dim]; null for a plain mean
  int series;               // 2: the first series of the span before counts too, beside the second of this one
};

template <class Team>
AW_DEVICE void normalize_head(const HeadsWork& job, const Team& team) {
  if (job.norm == kNoNorm) return;
  float* const row = team.row();
  const auto count = static_cast<float>(job.dim);
  float mean = 0;
  if (job.norm == kLayerNorm) {
    for (int i = team.first(); i < job.dim; i += team.size()) mean += row[i];
    mean = team.sum(mean) / count;
  }
  float squares = 0;
  for (int i = team.first(); i < job.dim; i += team.size()) squares += (row[i] - mean) * (row[i] - mean);
  const float factor = 1 / sqrtf(team.sum(squares) / count + job.eps);
  for (int i = team.first(); i < job.dim; i += team.size())
    row[i] = (row[i] - mean) * factor * (job.gain != nullptr ? job.gain[i] : 1.0F) +
             (job.bias != nullptr ? job.bias[i] : 0.0F);
}

template <class Team>
AW_DEVICE void rotate_head(const HeadsWork& job, const Team& team, const float* angles) {
  float* const part = team.row() + job.rotary_first;
  const int half = job.rotary_dim / 2;
  team.sync();
  for (int pair = team.first(); pair < half; pair += team.size()) {
    const int at = job.interleaved ? 2 * pair : pair;
    const int partner = at + (job.interleaved ? 1 : half);
    const float cosine = angles[pair];
    const float sine = angles[half + pair] * job.direction;
    const float low = part[at];
    part[at] = low * cosine - part[partner] * sine;
    part[partner] = part[partner] * cosine + low * sine;
  }
  team.sync();
}

template <class Team>
AW_DEVICE void cache_head(const HeadsWork& job, const Team& team, const RowPlace& to, int head) {
  const float* const row = team.row();
  const int column = job.column + head * job.pitch;
  if (!job.cache.quantized) {
    for (int i = team.first(); i < job.room; i += team.size())
      team.store(to.elements, column + i, i < job.dim ? row[i] : 0.0F);
    return;
  }
  for (int i = team.first(); i < job.room; i += team.size()) {
    const int group = i / kv::kLatentGroup * kv::kLatentGroup;
    int largest = 0;
    for (int other = group; other < group + kv::kLatentGroup && other < job.dim; ++other)
      largest = kv::magnitude_bits(row[other]) > largest ? kv::magnitude_bits(row[other]) : largest;
    const kv::Quantizer quantizer(job.cache.fp8, largest, 2, 0);
    to.elements[column + i] = static_cast<unsigned char>(quantizer.code(i < job.dim ? row[i] : 0.0F));
    if (i == group) to.scales[(column + i) / kv::kLatentGroup] = static_cast<unsigned short>(quantizer.stored);
  }
}

template <class Team>
AW_DEVICE void prepare_head(const HeadsWork& job, const Team& team, int head) {
  float* const row = team.row();
  const long long from = job.from.start(team.x, head);
  for (int i = team.first(); i < job.dim; i += team.size())
    row[i] = job.from.narrow ? team.load(job.from.data, from + i) : static_cast<const float*>(job.from.data)[from + i];
  if (job.gates.data != nullptr) {
    const float* const gates = static_cast<const float*>(job.gates.data) + job.gates.start(team.x, head);
    for (int i = team.first(); i < job.dim; i += team.size()) row[i] *= logistic(gates[i]);
  }
  normalize_head(job, team);
  rotate_head(job, team, job.angles + start_of_row(team.x, job.rotary_dim));
  if (job.to.data == nullptr) {
    const TokenPlace token = place_of_token(job.cache, team.x);
    return cache_head(job, team, place_of_row(job.cache, token.first_page, token.position, 1), head);
  }
  const long long to = job.to.start(team.x, head);
  for (int i = team.first(); i < job.dim; i += team.size()) {
    if (job.to.narrow) {
      team.store(job.to.data, to + i, row[i]);
    } else {
      static_cast<float*>(job.to.data)[to + i] = row[i];
    }
  }
}

// The grid is tokens x the heads of all jobs. A loop over the jobs would make a GPU copy its arguments to memory.
template <int kJob = 0, class Team>
AW_DEVICE void prepare_heads_from(const HeadsArguments& args, const Team& team, int head) {
  if (head < args.jobs[kJob].heads) return prepare_head(args.jobs[kJob], team, head);
  if constexpr (kJob + 1 < kMaxJobs) prepare_heads_from<kJob + 1>(args, team, head - args.jobs[kJob].heads);
}

template <class Team>
AW_DEVICE void prepare_heads(const HeadsArguments& args, const Team& team) {
  prepare_heads_from(args, team, team.y);
}

// One column of the span that starts at position `start`, by an online softmax over its positions.
template <class Team>
AW_DEVICE float pool_column(const PoolArguments& args, const Team& team, int first_page, int start, int column) {
  const HeadsWork& job = args.job;
  const int ratio = job.cache.ratio;
  float peak = -1e30F;
  float total = 0;
  float sum = 0;
  for (int at = args.series == 2 && start > 0 ? -ratio : 0; at < ratio; ++at) {
    const void* const terms = place_of_row(args.terms, first_page, start + at, 1).elements;
    const int series = at < 0 ? 0 : args.series - 1;
    float score = 0;
    if (args.score_bias != nullptr)
      score = team.load(terms, (args.series + series) * job.room + column) +
              args.score_bias[((at < 0 ? at + ratio : at) * args.series + series) * job.dim + column];
    const float shrink = expf(peak - fmaxf(peak, score));
    peak = fmaxf(peak, score);
    const float weight = expf(score - peak);
    total = total * shrink + weight;
    sum = sum * shrink + weight * team.load(terms, series * job.room + column);
  }
  return sum / total;
}

// The grid is the tokens. Only one that ends a span has work.
template <class Team>
AW_DEVICE void pool_rows(const PoolArguments& args, const Team& team) {
  const HeadsWork& job = args.job;
  const TokenPlace token = place_of_token(args.terms, team.x);
  if ((token.position + 1) % job.cache.ratio != 0) return;
  const int start = token.position + 1 - job.cache.ratio;
  float* const angles = team.row() + job.dim;
  const void* const first_terms = place_of_row(args.terms, token.first_page, start, 1).elements;
  const int angles_at = (args.score_bias != nullptr ? 2 : 1) * args.series * job.room;
  for (int i = team.first(); i < job.rotary_dim; i += team.size()) angles[i] = team.load(first_terms, angles_at + i);
  for (int i = team.first(); i < job.dim; i += team.size())
    team.row()[i] = pool_column(args, team, token.first_page, start, i);
  normalize_head(job, team);
  rotate_head(job, team, angles);
  const int first_page = place_of_token(job.cache, team.x).first_page;
  cache_head(job, team, place_of_row(job.cache, first_page, start / job.cache.ratio), 0);
}

}  // namespace anywarp::sparse
