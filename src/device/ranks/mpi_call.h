// Calls into any MPI 3 library. A handle is an int in MPICH and a pointer in Open MPI; x86-64 and aarch64 pass both in
// one word.
#pragma once

#include <dlfcn.h>

#include "device/gpu/shared_library.h"
#include "device/ranks/peers.h"

namespace anywarp {

using MpiHandle = uintptr_t;

// Several threads make calls, and MPI_THREAD_SERIALIZED allows only one at a time.
inline std::mutex& mpi_mutex() {
  static std::mutex mutex;
  return mutex;
}

template <class... Arguments>
class MpiCall {
 public:
  MpiCall(const MpiHandles& handles, const char* symbol)
      : symbol_(symbol),
        function_(reinterpret_cast<int (*)(Arguments...)>(
            handles.library.empty() ? dlsym(RTLD_DEFAULT, symbol) : SharedLibrary(handles.library).find(symbol))) {
    if (function_ == nullptr)
      throw Error(Status::kUnsupported, "The MPI library has no {}. Use one that implements MPI 3.", symbol);
  }

  void operator()(Arguments... arguments) const {
    const std::lock_guard lock(mpi_mutex());
    if (const int status = function_(arguments...); status != 0)
      throw Error(Status::kDevice, "{} failed with error {}. A rank has died, or the network has failed.", symbol_,
                  status);
  }

 private:
  const char* symbol_;
  int (*function_)(Arguments...);
};

// A call that ends with a flag and a status, as MPI_Test does.
template <class... Arguments>
class MpiQuestion {
 public:
  MpiQuestion(const MpiHandles& handles, const char* symbol) : call_(handles, symbol) {}

  bool operator()(Arguments... arguments) const {
    int flag = 0;
    int64_t status[16];  // larger than any library's MPI_Status
    call_(arguments..., &flag, static_cast<void*>(status));
    return flag != 0;
  }

 private:
  MpiCall<Arguments..., int*, void*> call_;
};

template <class T>
int mpi_count(std::span<T> values) {
  require(values.size() <= INT32_MAX, "A step is too large for MPI. Lower --max-num-batched-tokens.");
  return static_cast<int>(values.size());
}

std::unique_ptr<Link> mpi_link(const MpiHandles& handles, Peers& peers, int previous, int next);

}  // namespace anywarp
