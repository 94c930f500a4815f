#pragma once

#include <cstddef>
#include <map>
#include <span>

#include "numbers.h"

namespace amd_emulator {

// The parts of the host's memory that the card may touch. A device address is the host's address.
class Allocations {
 public:
  // Adds some bytes for as long as it lives.
  class Loan {
   public:
    Loan(Allocations& to, std::span<std::byte> bytes) : to_(to), start_(bytes.data()) { to.add(bytes); }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { to_.remove(start_); }

   private:
    Allocations& to_;
    const void* start_;
  };

  void add(std::span<std::byte> bytes) { ranges_[address_of(bytes.data())] = bytes; }

  void remove(const void* start) {
    ranges_.erase(address_of(start));
    latest_ = {};
  }

  // Faults unless all the bytes lie in one allocation.
  std::byte* find(u64 address, size_t bytes) {
    if (!in_latest(address, bytes)) look_up(address, bytes);
    return latest_.data() + (address - address_of(latest_.data()));
  }

  static u64 address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

 private:
  bool in_latest(u64 address, size_t bytes) const {
    const u64 offset = address - address_of(latest_.data());
    return offset < latest_.size() && bytes <= latest_.size() - offset;
  }
  void look_up(u64 address, size_t bytes);

  std::map<u64, std::span<std::byte>> ranges_;
  std::span<std::byte> latest_;
};

}  // namespace amd_emulator
