// One entry for all the kernels of a source that has variables of its own. Each compiled module has its own copy of
// those, so nothing that differs between launches may be compiled in: not the kernel, the block or the arguments'
// types.
#pragma once

#include "kernels/gpu/user/arguments.h"
#include "kernels/gpu/user/place.h"

namespace anywarp {

constexpr int kArgumentBytes = 1024;

struct AwArguments {
  Place block;
  int kernel;                               // its number; or -1 to list the parameters of all
  alignas(8) char members[kArgumentBytes];  // of the types in arguments.h; or an int* for that list
};

AW_DEVICE Place& stored_block_shape() {
  AW_SHARED Place shape;
  return shape;
}
AW_DEVICE Place block_shape() { return stored_block_shape(); }

// Every launch has the most threads that a block can have. False for those beyond the user's block, which then end.
AW_DEVICE bool joins_block(const AwArguments& args) {
  if (thread_index() == 0) stored_block_shape() = args.block;
  barrier();
  return u32(thread_index()) < args.block.x * args.block.y * args.block.z;
}

namespace user {

// A parameter's code in the list: one of these, or the size of a struct.
enum ParameterCode { kEndOfKernel = 0, kPointerParameter = -1, kIntegerParameter = -2, kRealParameter = -3 };

template <class T>
constexpr int kCodeOf = kIsPointer<T>                                      ? kPointerParameter
                        : kIsInteger<T> || __is_enum(T)                    ? kIntegerParameter
                        : kIsOneOf<T, float, double, aw_half, aw_bfloat16> ? kRealParameter
                                                                           : int(sizeof(T));

template <class T>
AW_DEVICE T next_argument(const char*& members) {
  const char* const at = members;
  if constexpr (kCodeOf<T> == kPointerParameter) {
    members += sizeof(Pointer);
    return static_cast<T>(reinterpret_cast<const Pointer*>(at)->address);
  } else if constexpr (kCodeOf<T> == kIntegerParameter) {
    members += sizeof(i64);
    return T(*reinterpret_cast<const i64*>(at));
  } else if constexpr (kCodeOf<T> == kRealParameter) {
    members += sizeof(Real);
    return reinterpret_cast<const Real*>(at)->operator T();
  } else {
    members += sizeof(Record<sizeof(T)>);
    return reinterpret_cast<const Record<sizeof(T)>*>(at)->operator T();
  }
}

template <class Function, Function kKernel>
struct Caller;
template <class... Parameters, void (*kKernel)(Parameters...)>
struct Caller<void (*)(Parameters...), kKernel> {
  AW_DEVICE Caller(int, Parameters... arguments) { kKernel(arguments...); }

  // Braces, because only they evaluate arguments from left to right.
  static AW_DEVICE void call(const char* members) { Caller{0, next_argument<Parameters>(members)...}; }

  static AW_DEVICE void describe(int*& list) {
    ((*list++ = kCodeOf<Parameters>), ...);
    *list++ = kEndOfKernel;
  }
};

}  // namespace user
}  // namespace anywarp
