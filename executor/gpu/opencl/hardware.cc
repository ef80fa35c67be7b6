#include "scull/executor/gpu/opencl/hardware.h"

#include <CL/cl_ext.h>
#include <clblast.h>

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <stdexcept>

#include "scull/executor/gpu/codegen/scalars.h"
#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu::opencl {
namespace {

constexpr size_t kLargestGroup = 256;
constexpr int64_t kMostBudgetBytes = 64 << 20;
// CLBlast holds offsets in an int, and counts them in elements of four bytes or more.
constexpr cl_ulong kLargestBuffer = (cl_ulong{4} << 31) - (1 << 24);

template <typename T = std::string>
T About(cl_device_id device, cl_device_info what) {
  return Ask<T>(clGetDeviceInfo, device, what);
}

cl_platform_id PlatformOf(cl_device_id device) {
  return static_cast<cl_platform_id>(About<void*>(device, CL_DEVICE_PLATFORM));
}

// AllDevices sorts by this.
int RankOf(cl_device_id device) {
  const auto type = About<cl_device_type>(device, CL_DEVICE_TYPE);
  if (type & CL_DEVICE_TYPE_CPU) return 2;  // A simulator claims every type.
  return type & CL_DEVICE_TYPE_GPU ? 0 : 1;
}

clblast::Precision PrecisionOf(int32_t dtype) {
  return dtype == SCULL_FLOAT32 ? clblast::Precision::kSingle : clblast::Precision::kDouble;
}

// Replaces a tuning of CLBlast's that multiplies wrongly, for the whole process. It returns false
// if that fails, in which case CLBlast must not be used.
//
// Before version 1.6.3, CLBlast launches its second product kernel (GEMMK is 1) with the two sides
// of a tile swapped, and it ships such tunings for several Intel devices. A square tile is right
// either way. The library cannot be asked for its version, so the repair is always made.
bool RepairBlasTuning(cl_device_id device, int32_t dtype) {
  constexpr auto kSuccess = clblast::StatusCode::kSuccess;
  std::unordered_map<std::string, size_t> tuning;
  if (clblast::RetrieveParameters(device, "Xgemm", PrecisionOf(dtype), tuning) != kSuccess)
    return false;
  if (tuning["GEMMK"] != 1 || tuning["MWG"] == tuning["NWG"]) return true;
  // Each side must stay a multiple of its work-group's and its vectors' sizes.
  tuning["MWG"] = tuning["NWG"] = std::lcm(tuning["MWG"], tuning["NWG"]);
  return clblast::OverrideParameters(device, "Xgemm", PrecisionOf(dtype), tuning) == kSuccess;
}

struct GroupLimits {
  size_t items, side, local_bytes;
};

// Whether the kernels that CLBlast would choose keep to those limits.
bool BlasFits(cl_device_id device, int32_t dtype, const GroupLimits& limits) {
  std::unordered_map<std::string, size_t> tuned;
  for (const char* kernel : {"XgemmDirect", "Xgemm", "Copy", "Pad", "Transpose", "Padtranspose"}) {
    std::unordered_map<std::string, size_t> own;
    if (clblast::RetrieveParameters(device, kernel, PrecisionOf(dtype), own) !=
        clblast::StatusCode::kSuccess)
      return false;
    tuned.merge(own);
  }
  const auto fits = [&](const char* width, const char* height, size_t local_elements) {
    return tuned[width] * tuned[height] <= limits.items &&
           std::max(tuned[width], tuned[height]) <= limits.side &&
           local_elements * SizeOf(dtype) <= limits.local_bytes;
  };
  const auto tile = [](size_t side, size_t padding) { return side * (side + padding); };
  return fits("MDIMCD", "NDIMCD",
              tile(tuned["WGD"], tuned["PADA"]) + tile(tuned["WGD"], tuned["PADB"])) &&
         fits("MDIMC", "NDIMC",
              tuned["KWG"] * (tuned["SA"] * tuned["MWG"] + tuned["SB"] * tuned["NWG"])) &&
         fits("COPY_DIMX", "COPY_DIMY", 0) && fits("PAD_DIMX", "PAD_DIMY", 0) &&
         fits("TRA_DIM", "TRA_DIM", tile(tuned["TRA_DIM"] * tuned["TRA_WPT"], tuned["TRA_PAD"])) &&
         fits("PADTRA_TILE", "PADTRA_TILE",
              tile(tuned["PADTRA_TILE"] * tuned["PADTRA_WPT"], tuned["PADTRA_PAD"]));
}

Limits LimitsOf(cl_device_id device) {
  std::vector<size_t> item_sizes(About<cl_uint>(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
  Check(clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, item_sizes.size() * sizeof(size_t),
                        item_sizes.data(), nullptr),
        "a query");
  const size_t group = About<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
  const size_t local_bytes = About<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE);
  const bool float64 = About(device, CL_DEVICE_EXTENSIONS).find("cl_khr_fp64") != std::string::npos;
  const GroupLimits room{group, std::min(item_sizes.at(0), item_sizes.at(1)), local_bytes};
  const auto can_use_blas = [&](int32_t dtype) {
    return RepairBlasTuning(device, dtype) && BlasFits(device, dtype, room);
  };
  // Totals down columns keep up to 96 bytes for each item; the rest is left to the driver.
  const size_t own_group = std::min({kLargestGroup, group, item_sizes[0], local_bytes / 128});
  return {
      .group = std::max<int64_t>(1, std::bit_floor(own_group)),
      .parameter_bytes = static_cast<int64_t>(About<size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE)),
      .largest_allocation = LargestAllocationOf(device),
      .budget_bytes = std::min(kMostBudgetBytes, LargestAllocationOf(device) / 4),
      .float64 = float64,
      .blas_float32 = can_use_blas(SCULL_FLOAT32),
      .blas_float64 = float64 && can_use_blas(SCULL_FLOAT64)};
}

// Empty if the driver gives none.
std::string BinaryOf(cl_program program) {
  size_t bytes = 0;
  clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(bytes), &bytes, nullptr);
  std::string binary(bytes, '\0');
  char* to = binary.data();
  const bool is_given =
      bytes > 0 && clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(to),
                                    static_cast<void*>(&to), nullptr) == CL_SUCCESS;
  return is_given ? binary : "";
}

}  // namespace

std::vector<cl_device_id> AllDevices() {
  cl_uint count = 0;
  const cl_int code = clGetPlatformIDs(0, nullptr, &count);
  if (code != CL_PLATFORM_NOT_FOUND_KHR) Check(code, "clGetPlatformIDs");
  if (count == 0) {
    throw std::runtime_error(
        "there is no OpenCL platform; install your GPU's OpenCL driver, or pocl-opencl-icd to run "
        "on the CPU");
  }
  std::vector<cl_platform_id> platforms(count);
  Check(clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    // A driver whose hardware is absent must not hide the others.
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    std::vector<cl_device_id> own(count);
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, own.data(), nullptr) == CL_SUCCESS)
      devices.insert(devices.end(), own.begin(), own.end());
  }
  if (devices.empty()) throw std::runtime_error("no installed OpenCL driver finds a device");
  std::ranges::stable_sort(devices, {}, RankOf);
  return devices;
}

std::string DescriptionOf(cl_device_id device) {
  return Text(About(device, CL_DEVICE_NAME), " (",
              Ask<std::string>(clGetPlatformInfo, PlatformOf(device), CL_PLATFORM_NAME),
              ", driver ", About(device, CL_DRIVER_VERSION), ")");
}

int64_t LargestAllocationOf(cl_device_id device) {
  return std::min(About<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE), kLargestBuffer);
}

Hardware& Hardware::Of(cl_device_id device) {
  // Never destroyed: at exit, a driver may have shut down first.
  static auto& mutex = *new std::mutex;
  static auto& all = *new std::map<cl_device_id, Hardware*>;
  const std::lock_guard lock(mutex);
  Hardware*& hardware = all[device];
  if (hardware == nullptr) hardware = new Hardware(device);
  return *hardware;
}

Hardware::Hardware(cl_device_id device) : device_(device), limits_(LimitsOf(device)) {
  if (!About<cl_bool>(device, CL_DEVICE_ENDIAN_LITTLE))
    throw std::runtime_error("the device is big-endian");
  if (const std::string version = About(device, CL_DEVICE_VERSION); version < "OpenCL 1.2")
    throw std::runtime_error(Text("the device has ", version, ", expected 1.2 or later"));
  const cl_context_properties properties[] = {
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(PlatformOf(device)), 0};
  context_.reset(
      Create("clCreateContext", clCreateContext, properties, 1, &device, nullptr, nullptr));
  if (About<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) &
      CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) {
    options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
  }
}

OwnedBuffer Hardware::Allocate(size_t bytes) const {
  return OwnedBuffer(
      Create("clCreateBuffer", clCreateBuffer, context(), CL_MEM_READ_WRITE, bytes, nullptr));
}

OwnedKernel Hardware::KernelOf(const std::string& name, const std::string& source) {
  const std::lock_guard lock(mutex_);
  OwnedProgram& program = programs_[source];
  if (!program) program = Build(source);
  return OwnedKernel(Create("clCreateKernel", clCreateKernel, program.get(), name.c_str()));
}

// Null if the driver refuses it.
OwnedProgram Hardware::FromBinary(const std::string& binary) const {
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  OwnedProgram program(
      clCreateProgramWithBinary(context(), 1, &device_, &size, &bytes, nullptr, nullptr));
  if (program && clBuildProgram(program.get(), 1, &device_, options_.c_str(), nullptr, nullptr) !=
                     CL_SUCCESS) {
    program.reset();
  }
  return program;
}

OwnedProgram Hardware::FromSource(const std::string& source) const {
  const char* text = source.c_str();
  OwnedProgram program(
      Create("clCreateProgramWithSource", clCreateProgramWithSource, context(), 1, &text, nullptr));
  const cl_int code =
      clBuildProgram(program.get(), 1, &device_, options_.c_str(), nullptr, nullptr);
  if (code == CL_BUILD_PROGRAM_FAILURE) {
    throw std::runtime_error(Text(
        "clBuildProgram gave CL_BUILD_PROGRAM_FAILURE:\n",
        Ask<std::string>(clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG)));
  }
  Check(code, "clBuildProgram");
  return program;
}

OwnedProgram Hardware::Build(const std::string& source) const {
  const std::string key = Text(DescriptionOf(device_), "\n", About(device_, CL_DEVICE_VERSION),
                               "\n", options_, "\n", source);
  if (const std::optional<std::string> binary = cache_.Load(key)) {
    if (OwnedProgram program = FromBinary(*binary)) return program;
  }
  OwnedProgram program = FromSource(source);
  if (!cache_.CanStore()) return program;
  if (const std::string binary = BinaryOf(program.get()); !binary.empty())
    cache_.Store(key, binary);
  return program;
}

}  // namespace scull::gpu::opencl
