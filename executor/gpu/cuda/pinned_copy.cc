#include "scull/executor/gpu/cuda/pinned_copy.h"

#include <algorithm>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace scull::gpu::cuda {
namespace {

constexpr size_t kTaskBytes = 128 << 10;
constexpr size_t kLeastTasks = 8;  // Fewer are not worth waking a thread.

// The GPU reads what is in a core's cache more slowly than memory, so this writes past the
// cache.
void CopyPastCache(char* to, const char* from, size_t bytes) {
  size_t done = 0;
#ifdef __SSE2__
  for (; done + sizeof(__m128i) <= bytes; done += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

}  // namespace

void CopyToPinned(void* to, const void* from, size_t bytes, const ScullThreads* threads) {
  const auto copy = [=](size_t first, size_t most) {
    CopyPastCache(static_cast<char*>(to) + first, static_cast<const char*>(from) + first,
                  std::min(most, bytes - first));
  };
  const size_t tasks = (bytes + kTaskBytes - 1) / kTaskBytes;
  if (threads == nullptr || tasks < kLeastTasks) return copy(0, bytes);
  const auto run_task = [](const void* closure, int64_t task, int /*thread*/) {
    (*static_cast<decltype(&copy)>(closure))(task* kTaskBytes, kTaskBytes);
  };
  threads->run(threads->context, static_cast<int64_t>(tasks), run_task, &copy);
}

}  // namespace scull::gpu::cuda
