#include "atomics.h"

#include <map>

namespace amd_emulator {
namespace {

using AtomicTable = std::map<std::string, Atomic>;

template <class T, class Function>
Atomic atomic_of(Function /*function*/) {
  using Bits = std::conditional_t<sizeof(T) == 8, u64, u32>;
  return {sizeof(T), [](u64 old, u64 given, u64) -> u64 {
            const auto value = [](u64 bits) { return std::bit_cast<T>(static_cast<Bits>(bits)); };
            return std::bit_cast<Bits>(static_cast<T>(Function()(value(old), value(given))));
          }};
}

template <class T>
void add_integer_atomics(AtomicTable& table, const std::string& bits) {
  using Signed = std::make_signed_t<T>;
  // Before gfx11, global atomics have no type in their names, only "_x2" for 64 bits.
  const auto add = [&](const std::string& name, const std::string& older, const Atomic& atomic) {
    table[name + bits] = table[older + (sizeof(T) == 8 ? "_x2" : "")] = atomic;
  };
  add("add_u", "add", atomic_of<T>([](T old, T given) { return old + given; }));
  add("sub_u", "sub", atomic_of<T>([](T old, T given) { return old - given; }));
  add("inc_u", "inc", atomic_of<T>([](T old, T limit) { return old >= limit ? 0 : old + 1; }));
  add("dec_u", "dec", atomic_of<T>([](T old, T limit) { return old == 0 || old > limit ? limit : old - 1; }));
  add("min_u", "umin", atomic_of<T>([](T old, T given) { return smaller(old, given); }));
  add("max_u", "umax", atomic_of<T>([](T old, T given) { return larger(old, given); }));
  add("min_i", "smin", atomic_of<Signed>([](Signed old, Signed given) { return smaller(old, given); }));
  add("max_i", "smax", atomic_of<Signed>([](Signed old, Signed given) { return larger(old, given); }));
  add("and_b", "and", atomic_of<T>([](T old, T given) { return old & given; }));
  add("or_b", "or", atomic_of<T>([](T old, T given) { return old | given; }));
  add("xor_b", "xor", atomic_of<T>([](T old, T given) { return old ^ given; }));
  add("swap_b", "swap", atomic_of<T>([](T, T given) { return given; }));
  add("cmpswap_b", "cmpswap",
      {sizeof(T), [](u64 old, u64 given, u64 compared) { return old == compared ? given : old; }, true});
  table["storexchg_b" + bits] = table["swap_b" + bits];
  table["cmpst_b" + bits] = table["cmpstore_b" + bits] = table["cmpswap_b" + bits];
}

template <class T>
void add_float_atomics(AtomicTable& table, const std::string& bits) {
  const std::string older = sizeof(T) == 8 ? "_x2" : "";
  table["add_f" + bits] = atomic_of<T>([](T old, T given) { return old + given; });
  table["min_f" + bits] = table["fmin" + older] = atomic_of<T>([](T old, T given) { return smaller(old, given); });
  table["max_f" + bits] = table["fmax" + older] = atomic_of<T>([](T old, T given) { return larger(old, given); });
}

}  // namespace

std::optional<Atomic> find_atomic(const std::string& name) {
  static const AtomicTable table = [] {
    AtomicTable all;
    add_integer_atomics<u32>(all, "32");
    add_integer_atomics<u64>(all, "64");
    add_float_atomics<float>(all, "32");
    add_float_atomics<double>(all, "64");
    all["pk_add_f16"] = atomic_of<u32>([](u32 old, u32 given) {
      const auto sum = [&](int first) { return to_half(double{from_half(old >> first)} + from_half(given >> first)); };
      return sum(0) | sum(16) << 16;
    });
    return all;
  }();
  const auto found = table.find(name);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace amd_emulator
