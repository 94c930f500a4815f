// Reading from and adding to several residual streams; ops/streams/streams.h describes each. Written for a team.
#pragma once

#include "kernels/shared/team.h"

namespace anywarp::streams {

constexpr int kMaxStreams = 4;

struct Arguments {
  float* streams;  // [tokens, count, width]
  float* out;
  float* weights;       // [tokens, count], or with a mixing matrix [tokens, count + count * count]
  const float* inputs;  // what each function says
  const float* bias;
  const float* scales;
  int count;
  int width;
  int input_width;
  int iterations;
  float eps;
  bool mixes;  // the weights have a mixing matrix
};

// The grid is tokens x streams. `scales` are the gains.
template <class Team>
AW_DEVICE void normalize(const Arguments& args, const Team& team) {
  const long long start = start_of_row(start_of_row(team.x, args.count) + team.y, args.width);
  const float* const x = args.streams + start;
  const float* const gain = args.scales + start_of_row(team.y, args.width);
  float squares = 0;
  for (int i = team.first(); i < args.width; i += team.size()) squares += x[i] * x[i];
  const float factor = 1 / sqrtf(team.sum(squares) / static_cast<float>(args.width) + args.eps);
  for (int i = team.first(); i < args.width; i += team.size()) args.out[start + i] = x[i] * factor * gain[i];
}

// The grid is the tokens. `inputs` are `width` columns for `out`, and then any for `weights`.
template <class Team>
AW_DEVICE void activate(const Arguments& args, const Team& team) {
  for (int i = team.first(); i < args.input_width; i += team.size()) {
    const float x = args.inputs[start_of_row(team.x, args.input_width) + i] / static_cast<float>(args.count);
    if (i < args.width) {
      args.out[start_of_row(team.x, args.width) + i] = x * logistic(x);
    } else {
      args.weights[start_of_row(team.x, args.count) + i - args.width] = 2 * logistic(x);
    }
  }
}

// The grid is tokens x runs of columns. `inputs` are the gates.
template <class Team>
AW_DEVICE void gated_mean(const Arguments& args, const Team& team) {
  const long long start = start_of_row(start_of_row(team.x, args.count), args.width);
  for (int i = team.y * kTeamColumns + team.first(); i < end_of_columns(team.y, args.width); i += team.size()) {
    float sum = 0;
    for (int stream = 0; stream < args.count; ++stream) {
      const long long at = start + start_of_row(stream, args.width) + i;
      sum += logistic(args.inputs[at]) * args.streams[at];
    }
    args.out[start_of_row(team.x, args.width) + i] = sum / static_cast<float>(args.count);
  }
}

// Loops have a constant length, and absent streams are zeros, so that a GPU keeps all of it in registers.
struct Mixing {
  float of[kMaxStreams][kMaxStreams];

  AW_DEVICE void normalize_rows(float eps) {
    for (auto& row : of) {
      float sum = eps;
      for (const float value : row) sum += value;
      const float factor = 1 / sum;
      for (float& value : row) value *= factor;
    }
  }

  AW_DEVICE void normalize_columns(float eps) {
    for (int column = 0; column < kMaxStreams; ++column) {
      float sum = eps;
      for (const auto& row : of) sum += row[column];
      const float factor = 1 / sum;
      for (auto& row : of) row[column] *= factor;
    }
  }
};

// A softmax of each row, and then Sinkhorn's iterations.
AW_DEVICE void make_mixing(const Arguments& args, const float* logits, const float* bias, float* out) {
  Mixing mixing{};
  for (int row = 0; row < kMaxStreams; ++row) {
    float(&values)[kMaxStreams] = mixing.of[row];
    float peak = -1e30F;
    float total = 0;
    for (int i = 0; i < kMaxStreams; ++i) {
      const int at = row * args.count + i;
      values[i] = row < args.count && i < args.count ? logits[at] * args.scales[2] + bias[at] : -1e30F;
      peak = fmaxf(peak, values[i]);
    }
    for (float& value : values) total += value = expf(value - peak);
    for (int i = 0; i < kMaxStreams; ++i)
      values[i] = row < args.count && i < args.count ? values[i] / total + args.eps : 0.0F;
  }
  mixing.normalize_columns(args.eps);
  for (int iteration = 1; iteration < args.iterations; ++iteration) {
    mixing.normalize_rows(args.eps);
    mixing.normalize_columns(args.eps);
  }
  for (int row = 0; row < kMaxStreams; ++row) {
    for (int i = 0; i < kMaxStreams; ++i) {
      if (row < args.count && i < args.count) out[row * args.count + i] = mixing.of[row][i];
    }
  }
}

// The grid is tokens x runs of columns, with one more team for the weights if there are any. `inputs` are the logits.
template <class Team>
AW_DEVICE void weighted_sum(const Arguments& args, const Team& team) {
  const int count = args.count;
  const float* const logits = args.inputs + start_of_row(team.x, args.input_width);
  if (team.y * kTeamColumns >= args.width) {
    if (team.first() > 0) return;
    float* const weights = args.weights + start_of_row(team.x, count + count * count);
    for (int i = 0; i < count; ++i)
      weights[i] = 2 * logistic(logits[count + i] * args.scales[1] + args.bias[count + i]);
    return make_mixing(args, logits + count + count, args.bias + count + count, weights + count);
  }
  float shares[kMaxStreams];
  for (int stream = 0; stream < kMaxStreams; ++stream)
    shares[stream] = stream < count ? logistic(logits[stream] * args.scales[0] + args.bias[stream]) + args.eps : 0.0F;
  const float* const x = args.streams + start_of_row(start_of_row(team.x, count), args.width);
  for (int i = team.y * kTeamColumns + team.first(); i < end_of_columns(team.y, args.width); i += team.size()) {
    float sum = 0;
    for (int stream = 0; stream < kMaxStreams; ++stream)
      sum += stream < count ? shares[stream] * x[start_of_row(stream, args.width) + i] : 0.0F;
    args.out[start_of_row(team.x, args.width) + i] = sum;
  }
}

// The grid is tokens x runs of columns. `inputs` is what is added.
template <class Team>
AW_DEVICE void add(const Arguments& args, const Team& team) {
  const int count = args.count;
  const float* const weights = args.weights != nullptr
                                   ? args.weights + start_of_row(team.x, args.mixes ? count + count * count : count)
                                   : nullptr;
  float* const x = args.streams + start_of_row(start_of_row(team.x, count), args.width);
  for (int i = team.y * kTeamColumns + team.first(); i < end_of_columns(team.y, args.width); i += team.size()) {
    const float added = args.inputs[start_of_row(team.x, args.width) + i];
    float before[kMaxStreams];
    for (int from = 0; from < kMaxStreams; ++from)
      before[from] = from < count ? x[start_of_row(from, args.width) + i] : 0.0F;
    for (int to = 0; to < kMaxStreams; ++to) {
      if (to >= count) continue;
      float sum = args.mixes ? 0.0F : before[to];
      for (int from = 0; from < kMaxStreams; ++from)
        sum += args.mixes && from < count ? weights[count + from * count + to] * before[from] : 0.0F;
      x[start_of_row(to, args.width) + i] = sum + (weights != nullptr ? weights[to] : 1.0F) * added;
    }
  }
}

}  // namespace anywarp::streams
