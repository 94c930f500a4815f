#include "core/error.h"

#include <new>

namespace anywarp {

Error Error::current() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Status::kOutOfMemory, "The host is out of memory. Close other programs, or use a smaller model."};
  } catch (const std::exception& error) {
    return {Status::kInternal, "Unexpected failure: {}. Please report it.", error.what()};
  } catch (...) {
    return {Status::kInternal, "Unexpected failure. Please report it."};
  }
}

}  // namespace anywarp
