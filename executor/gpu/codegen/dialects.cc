#include "scull/executor/gpu/codegen/dialects.h"

namespace scull::gpu {
namespace {

// Without the first pragma, a result would depend on which operations the compiler fuses.
constexpr const char* kOpenCl = R"(#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define KERNEL kernel
#define GLOBAL global
#define LOCAL_POINTER local
#define LOCAL local
#define GLOBAL_ID get_global_id(0)
#define LOCAL_ID get_local_id(0)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
typedef char schar;
#define as_schar as_char
#define bits_of as_uint
#define float_with_bits as_float
)";

// The back end compiles with -default-device, so that plain functions run on the device.
constexpr const char* kCuda = R"(#define KERNEL extern "C" __global__
#define GLOBAL
#define LOCAL_POINTER
#define LOCAL __shared__
#define GLOBAL_ID (blockIdx.x * blockDim.x + threadIdx.x)
#define LOCAL_ID threadIdx.x
#define BARRIER __syncthreads()
#define WARP 32
#define FROM_LANE_APART(value, bits) __shfl_xor_sync(0xFFFFFFFFu, value, bits)
typedef signed char schar;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
static_assert(sizeof(long) == 8, "a long has 64 bits, as in OpenCL");
#define as_schar(x) ((schar)(x))
#define as_uchar(x) (x)
#define as_short(x) ((short)(x))
#define as_ushort(x) (x)
#define as_int(x) ((int)(x))
#define as_uint(x) (x)
#define as_long(x) ((long)(x))
#define as_ulong(x) (x)
#define bits_of __float_as_uint
#define float_with_bits __uint_as_float
#define INFINITY __uint_as_float(0x7F800000u)
)";

}  // namespace

const char* PreludeOf(Dialect dialect) { return dialect == Dialect::kCuda ? kCuda : kOpenCl; }

}  // namespace scull::gpu
