// Simulated kernels keep shared memory in thread-local storage. When such a block happens to start 16 bytes into a
// page, GCC's AddressSanitizer takes those bytes for a header of glibc 2.19, and its leak check crashes on the range
// that it reads there. Leaks are still found without that hook, since what the loader allocates counts as a root.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) const char* __asan_default_options() {
  return "intercept_tls_get_addr=0";
}
