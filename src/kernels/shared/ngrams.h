// Token ids for layers, and the layer that adds n-grams to the residual streams. ops/streams/ngrams.h describes each.
// Written for a team.
#pragma once

#include "kernels/shared/row_cache.h"

namespace anywarp::ngrams {

struct TokenArguments {
  float* out;
  const int* ids;
  const int* last_tokens;
  const float* tokens;
  sparse::CachedRows history;  // the first element of each row is a token
  int count;
  int back;
};

// Calls visit(token) for this member's. The grid is runs of tokens.
template <class Team, class Visit>
AW_DEVICE void for_own_tokens(const TokenArguments& args, const Team& team, const Visit& visit) {
  for (int i = team.x * kTeamColumns + team.first(); i < end_of_columns(team.x, args.count); i += team.size()) visit(i);
}

template <class Team>
AW_DEVICE void resolve_tokens(const TokenArguments& args, const Team& team) {
  for_own_tokens(args, team, [&](int token) {
    const int id = args.ids[token] < 0 ? args.last_tokens[-1 - args.ids[token]] : args.ids[token];
    args.out[token] = static_cast<float>(id < 0 ? 0 : id);
  });
}

AW_DEVICE float& kept_token(const TokenArguments& args, const sparse::TokenPlace& place, int back) {
  return *reinterpret_cast<float*>(
      sparse::place_of_row(args.history, place.first_page, place.position - back, 1).elements);
}

template <class Team>
AW_DEVICE void keep_tokens(const TokenArguments& args, const Team& team) {
  for_own_tokens(args, team, [&](int token) {
    kept_token(args, sparse::place_of_token(args.history, token), 0) = args.tokens[token];
  });
}

template <class Team>
AW_DEVICE void recall_tokens(const TokenArguments& args, const Team& team) {
  for_own_tokens(args, team, [&](int token) {
    const sparse::TokenPlace place = sparse::place_of_token(args.history, token);
    for (int back = 0; back < args.back; ++back)
      args.out[start_of_row(token, args.back) + back] = back <= place.position ? kept_token(args, place, back) : -1.0F;
  });
}

struct InjectArguments {
  float* streams;          // [tokens, count, width]
  const float* projected;  // [tokens, count + 1, width]: a key for each stream, and the value
  const float* key_gain;   // each [count, width]
  const float* query_gain;
  const float* value_gain;
  const float* taps;  // [tap_count, count * width]
  sparse::CachedRows history;
  int count;
  int width;
  int tap_count;
  int dilation;
  float eps;
};

// The grid is tokens x streams.
template <class Team>
AW_DEVICE void add_gated_values(const InjectArguments& args, const Team& team) {
  const long long column = start_of_row(team.y, args.width);
  float* const x = args.streams + start_of_row(start_of_row(team.x, args.count), args.width) + column;
  const float* const row = args.projected + start_of_row(start_of_row(team.x, args.count + 1), args.width);
  const float* const key = row + column;
  const float* const value = row + start_of_row(args.count, args.width);
  float product = 0;
  float query_squares = 0;
  float key_squares = 0;
  float value_squares = 0;
  for (int i = team.first(); i < args.width; i += team.size()) {
    product += x[i] * args.query_gain[column + i] * key[i] * args.key_gain[column + i];
    query_squares += x[i] * x[i];
    key_squares += key[i] * key[i];
    value_squares += value[i] * value[i];
  }
  const auto width = static_cast<float>(args.width);
  const auto inverse_rms = [&](float squares) { return 1 / sqrtf(team.sum(squares) / width + args.eps); };
  float score = team.sum(product) / sqrtf(width);
  score *= inverse_rms(query_squares);
  score *= inverse_rms(key_squares);
  const float root = score == 0 ? 0.0F : sqrtf(fmaxf(fabsf(score), 1e-6F));
  const float gate = logistic(score < 0 ? -root : root);
  const float factor = gate * inverse_rms(value_squares * gate * gate);
  const sparse::TokenPlace place = sparse::place_of_token(args.history, team.x);
  void* const kept = sparse::place_of_row(args.history, place.first_page, place.position, 1).elements;
  for (int i = team.first(); i < args.width; i += team.size()) {
    x[i] += gate * value[i];
    team.store(kept, column + i, factor * value[i] * args.value_gain[column + i]);
  }
}

// The grid is tokens x runs of the columns of all streams.
template <class Team>
AW_DEVICE void add_convolution(const InjectArguments& args, const Team& team) {
  const int channels = args.count * args.width;
  const sparse::TokenPlace place = sparse::place_of_token(args.history, team.x);
  for (int i = team.y * kTeamColumns + team.first(); i < end_of_columns(team.y, channels); i += team.size()) {
    float sum = 0;
    for (int tap = 0; tap < args.tap_count; ++tap) {
      const int position = place.position - (args.tap_count - 1 - tap) * args.dilation;
      if (position < 0) continue;
      const void* const kept = sparse::place_of_row(args.history, place.first_page, position, 1).elements;
      sum += args.taps[start_of_row(tap, channels) + i] * team.load(kept, i);
    }
    args.streams[start_of_row(team.x, channels) + i] += sum * logistic(sum);
  }
}

}  // namespace anywarp::ngrams
