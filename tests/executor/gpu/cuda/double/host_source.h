// The text that the double of NVRTC puts around a kernel, so that the host's compiler accepts it.
#pragma once

namespace cuda_double {

// What CUDA C has built in. It includes no header, since those would take most of the time.
inline constexpr const char* kBeforeKernel = R"(
typedef __SIZE_TYPE__ size_t;
struct HostKernel {
  void (*run)(void**);
  int argument_count;
  const int* argument_sizes;
  unsigned block, block_size, thread;
  void (*barrier)();
  void (*meet_warp)();
};
extern "C" HostKernel kernel;
struct Index { unsigned x; };
#define blockIdx Index{kernel.block}
#define blockDim Index{kernel.block_size}
#define threadIdx Index{kernel.thread}
#define __global__
#define __shared__ static
#define __syncthreads kernel.barrier
#define __float_as_uint(x) __builtin_bit_cast(unsigned, x)
#define __uint_as_float(x) __builtin_bit_cast(float, x)
#define ONE(name) inline float name(float a) { return __builtin_##name##f(a); } \
               inline double name(double a) { return __builtin_##name(a); }
#define TWO(name) inline float name(float a, float b) { return __builtin_##name##f(a, b); } \
               inline double name(double a, double b) { return __builtin_##name(a, b); }
namespace device {
ONE(floor) ONE(rint) ONE(sqrt) ONE(exp) ONE(expm1) ONE(log) ONE(log1p) ONE(tanh) ONE(erf) ONE(erfc)
ONE(sin) ONE(cos) ONE(fabs) TWO(fmod) TWO(pow) TWO(fmax)
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
)";

// The instructions that a whole warp runs together, by the layouts in the PTX manual. A copy to
// shared memory arrives as late as it may, and until then that memory holds NaN.
inline constexpr const char* kWarpInstructions = R"(
struct Offer { unsigned words[6]; const unsigned short* row; };
// Gives what each lane has offered. A lane may make its next offer before the others have looked.
static const Offer* exchange(Offer own) {
  static Offer offers[2][32];
  static unsigned char turns[1024];
  Offer* all = offers[turns[kernel.thread] ^= 1];
  all[kernel.thread % 32] = own;
  kernel.meet_warp();
  return all;
}
static float __shfl_xor_sync(unsigned, float value, int bits) {
  return __uint_as_float(exchange({{__float_as_uint(value)}})[kernel.thread % 32 ^ bits].words[0]);
}
static float half_of(unsigned word, int which) { return __uint_as_float(word >> 16 * which << 16); }
static void multiply_block(float* sums, const unsigned* a, const unsigned* b) {
  const Offer* all = exchange({{a[0], a[1], a[2], a[3], b[0], b[1]}});
  for (int c = 0; c < 4; ++c) {
    const int row = kernel.thread % 32 / 4 + c / 2 * 8, column = kernel.thread % 4 * 2 + c % 2;
    for (int k = 0; k < 16; ++k) {
      sums[c] += half_of(all[row % 8 * 4 + k % 8 / 2].words[row / 8 + k / 8 * 2], k % 2) *
                 half_of(all[column * 4 + k % 8 / 2].words[4 + k / 8], k % 2);
    }
  }
}
static void load_squares(unsigned* to, const unsigned short* row, bool transposes = false) {
  if ((size_t)row % 16 != 0) __builtin_trap();
  const Offer* all = exchange({{}, row});
  const int down = kernel.thread % 32 / 4, across = kernel.thread % 4 * 2;
  for (int square = 0; square < 4; ++square) {
    const Offer* rows = all + 8 * square;
    to[square] = transposes ? rows[across].row[down] | (unsigned)rows[across + 1].row[down] << 16
                            : rows[down].row[across] | (unsigned)rows[down].row[across + 1] << 16;
  }
}
static void load_squares_transposed(unsigned* to, const unsigned short* row) { load_squares(to, row, true); }
static struct { int count; struct { unsigned short* to; const unsigned short* from; } of[64]; } copies[1024];
static void start_copy_or_zeros(unsigned short* to, const unsigned short* from, bool is_copy) {
  auto& own = copies[kernel.thread];
  if (((size_t)to | (size_t)from) % 16 != 0 || own.count == 64) __builtin_trap();
  own.of[own.count++] = {to, is_copy ? from : nullptr};
  for (int i = 0; i < 8; ++i) to[i] = 0xFFFF;
}
static void wait_for_copies() {
  for (auto& own = copies[kernel.thread]; own.count > 0; --own.count) {
    const auto [to, from] = own.of[own.count - 1];
    for (int i = 0; i < 8; ++i) to[i] = from != nullptr ? from[i] : 0;
  }
}
static float power_of_two(float x) { return __builtin_exp2f(x); }
)";

// The kernel's own macros are still defined here, so these names are unlike its own. An exported
// template would keep the library from being unloaded.
inline constexpr const char* kAfterKernel = R"(
}
namespace {
template <typename Type> constexpr int kSizeOf = sizeof(Type);
template <typename Type> constexpr int kSizeOf<Type*> = -8;
struct InOrder {
  template <typename... Values> InOrder(Values... values) { device::KERNEL_NAME(values...); }
};
template <typename... Types> struct Signature {
  static void Run(void** next) { InOrder{*static_cast<Types*>(*next++)...}; }
  static constexpr int kSizes[] = {kSizeOf<Types>...};
};
template <typename... Types> HostKernel Described(void (*)(Types...)) {
  return {Signature<Types...>::Run, sizeof...(Types), Signature<Types...>::kSizes};
}
}
HostKernel kernel = Described(device::KERNEL_NAME);
)";

}  // namespace cuda_double
