// Times the settings of device/cpu/trial.h. ANYWARP_TRIAL is "name k0 k1 ...;name ...".
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include "device/cpu/trial.h"

namespace anywarp::trial {

enum Count {
  kN,
  kWake,
  kResident,
  kFirst,
  kWait,
  kStolen,
  kOwnEnd,
  kEnd,
  kGap,
  kSetup,
  kPass,
  kSummed,
  kJobs,
  kGuessed,
  kHits,
  kCounts
};
struct alignas(128) Counts {
  double of[kCounts] = {};
};
struct Variant {
  std::string name;
  int knobs[kKnobs];
  std::vector<double> tokens;
  Counts threads[64];
};
inline std::vector<Variant> variants;
alignas(64) inline Variant* current = nullptr;
alignas(64) inline double left_at = 0;

inline double now() {
  if (current == nullptr) return 0;
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch()).count();
}
inline void add(int thread, Count count, double value) {
  if (current != nullptr && thread < 64) current->threads[thread].of[count] += value;
}

inline void next_token() {
  static std::string spec;
  static double began = 0;
  static size_t turn = 0;
  const char* text = std::getenv("ANYWARP_TRIAL");
  if (text == nullptr) return;
  if (current != nullptr && spec == text) current->tokens.push_back(now() - began);
  if (spec != text) {
    for (Variant& v : variants) {
      if (v.tokens.empty()) continue;
      std::sort(v.tokens.begin(), v.tokens.end());
      const double* c = v.threads[0].of;
      double w[kCounts] = {};
      for (int t = 1; t < 64; ++t)
        for (int i = 0; i < kCounts; ++i) w[i] += v.threads[t].of[i];
      std::fprintf(
          stderr,
          "%-16s n%zu tok %.0f %.0f %.0f | gap %.1f set %.1f pass %.1f sum %.1f jobs %.2f hit %.2f/%.2f res0 %.0f | "
          "wake %.1f res %.0f one %.1f wait %.1f stolen %.0f own %.1f end %.1f\n",
          v.name.c_str(), v.tokens.size(), v.tokens[v.tokens.size() / 4], v.tokens[v.tokens.size() / 2],
          v.tokens[v.tokens.size() * 3 / 4], c[kGap] / c[kN], c[kSetup] / c[kN], c[kPass] / c[kN], c[kSummed] / c[kN],
          c[kJobs] / c[kN], c[kHits] / c[kN], c[kGuessed] / c[kN], c[kResident] / c[kN], w[kWake] / w[kN],
          w[kResident] / w[kN], w[kFirst] / w[kN], w[kWait] / w[kN], w[kStolen] / w[kN], w[kOwnEnd] / w[kN],
          w[kEnd] / w[kN]);
    }
    variants.clear();
    std::istringstream all(spec = text);
    for (std::string one; std::getline(all, one, ';');) {
      std::istringstream words(one);
      Variant& v = variants.emplace_back();
      words >> v.name;
      for (int& knob : v.knobs) words >> knob;
    }
  }
  current = variants.empty() ? nullptr : &variants[turn++ % variants.size()];
  if (current != nullptr) std::copy_n(current->knobs, kKnobs, knobs);
  left_at = began = now();
}

}  // namespace anywarp::trial
