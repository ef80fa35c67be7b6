// This is the table of C functions through which Scull uses the OpenCL plug-in; see scull_chip.h.
// Each one turns any exception into an error message.
#include <cstdio>

#include "scull/executor/gpu/opencl/compiled_call.h"
#include "scull/executor/gpu/support/guarded.h"

struct ScullDevice : scull::gpu::opencl::Queue {
  using Queue::Queue;
};

struct ScullKernel : scull::gpu::opencl::CompiledCall {
  using CompiledCall::CompiledCall;
};

namespace scull::gpu::opencl {
namespace {

ScullError CountDevices(int32_t* count) {
  return Guarded([&] { *count = static_cast<int32_t>(AllDevices().size()); });
}

ScullError Describe(int32_t index, ScullDeviceInfo* info) {
  return Guarded([&] {
    cl_device_id device = AllDevices().at(index);
    std::snprintf(info->description, sizeof(info->description), "%s",
                  DescriptionOf(device).c_str());
    info->memory_bytes = Ask<cl_ulong>(clGetDeviceInfo, device, CL_DEVICE_GLOBAL_MEM_SIZE);
    info->largest_allocation = LargestAllocationOf(device);
    SetFeatures(*info, SCULL_HAS_EPILOGUES | SCULL_STORES_BFLOAT16);
  });
}

ScullError Open(int32_t index, ScullDevice** device) {
  return Guarded([&] { *device = new ScullDevice(Hardware::Of(AllDevices().at(index))); });
}

void Close(ScullDevice* device) { delete device; }

ScullError Allocate(ScullDevice* device, uint64_t bytes, ScullMemory** memory) {
  return Guarded([&] {
    *memory = reinterpret_cast<ScullMemory*>(device->hardware().Allocate(bytes).release());
  });
}

void Release(ScullDevice* /*device*/, ScullMemory* memory) {
  clReleaseMemObject(BufferOf({memory}));
}

ScullError Write(ScullDevice* device, ScullPlace to, const void* from, uint64_t bytes) {
  return Guarded([&] { device->Write(to, from, bytes); });
}

ScullError Read(ScullDevice* device, void* to, ScullPlace from, uint64_t bytes) {
  return Guarded([&] { device->Read(to, from, bytes); });
}

ScullError Decline(ScullDevice* device, const ScullCall* call) {
  return Guarded([&] { const Plan plan(device->hardware().limits(), *call); });
}

ScullError Compile(ScullDevice* device, const ScullCall* call, ScullKernel** kernel,
                   uint64_t* scratch_bytes) {
  return Guarded([&] {
    *kernel = new ScullKernel(*device, *call);
    *scratch_bytes = (*kernel)->scratch_bytes();
  });
}

void Discard(ScullDevice* /*device*/, ScullKernel* kernel) { delete kernel; }

ScullError Launch(ScullDevice* device, ScullKernel* kernel, const ScullOperands* operands) {
  return Guarded([&] { kernel->Launch(*device, *operands); });
}

ScullError Finish(ScullDevice* device) {
  return Guarded([&] { device->Finish(); });
}

constexpr ScullChip kTable = {
    .size = sizeof(ScullChip),
    .version = SCULL_CHIP_VERSION,
    .count_devices = CountDevices,
    .describe = Describe,
    .open = Open,
    .close = Close,
    .allocate = Allocate,
    .release = Release,
    .write = Write,
    .read = Read,
    .decline = Decline,
    .compile = Compile,
    .discard = Discard,
    .launch = Launch,
    .finish = Finish,
};

}  // namespace
}  // namespace scull::gpu::opencl

const ScullChip* scull_chip() { return &scull::gpu::opencl::kTable; }
