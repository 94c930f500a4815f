#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace anywarp::ops {

// Which of a layer's experts are in memory, when the CPU has slots for only some. The others are read from the model's
// files as steps want them, in place of those that were least used of late. Experts are numbered from 0 here.
class ExpertCache {
 public:
  struct Fill {
    int32_t stored;  // the expert's number in the files
    int32_t slot;
    bool is_first;  // the slot has never been written
  };
  using Reader = std::function<void(std::span<const Fill>)>;

  // At first no expert is in memory, and expert i is stored as `first_stored` + i.
  ExpertCache(int64_t experts, int64_t slots, int64_t first_stored, Reader read);

  int64_t experts() const { return std::ssize(experts_); }
  int32_t slot_of(int64_t expert) const { return experts_[expert].slot; }  // negative if it is not in memory

  // A step calls begin_step(), wants its experts, and then alternates between read_some() and releasing those that are
  // in memory and that it has computed. An expert that is wanted keeps its slot. `uses` is by how many tokens.
  void begin_step();
  void want(int64_t expert, float uses);
  void read_some();
  void release(int64_t expert) { experts_[expert].wanted = false; }

  // Outside a step: brings the expert into memory, and returns its slot. The caller puts the one that is `stored`
  // there, which has this number from now on.
  int32_t replace(int64_t expert, int32_t stored);

  int64_t reads() const { return reads_; }  // of whole experts. Safe from any thread

 private:
  struct Entry {
    int32_t stored;
    int32_t slot = -1;
    float uses = 0;  // older ones count less
    bool wanted = false;
  };

  std::vector<Entry> experts_;
  int32_t slots_;
  int32_t used_slots_ = 0;
  Reader read_;
  std::atomic<int64_t> reads_ = 0;
  // Scratch of read_some().
  std::vector<Entry*> missing_;
  std::vector<Entry*> idle_;
  std::vector<Fill> fills_;
};

}  // namespace anywarp::ops
