#pragma once

#include <deque>
#include <map>

namespace anywarp {

// A card pads a batch to the size of its kernels' tiles, so 129 sequences may give fewer tokens a second than 128.
// Where the measured times say so, a decode step takes only 128, and the sequences take turns to sit one out.
class BatchTrimmer {
 public:
  // How many of the sequences that could decode the next step should take.
  int keep(int ready);

  // Of a step that took `kept` of them, and had no drafts.
  void observe(int ready, int kept, double seconds);

 private:
  // The latest steps' seconds, near one size that needs no padding.
  struct Times {
    std::deque<double> whole;
    std::deque<double> trimmed;
    int age = 0;  // in steps
  };

  std::map<int, Times> times_;  // by that size
};

}  // namespace anywarp
