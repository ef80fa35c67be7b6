// This is the table of C functions through which Scull uses the CUDA plug-in; see scull_chip.h.
// Each one makes the GPU's context current, and turns any exception into an error message.
#include <cstdio>

#include "scull/executor/gpu/codegen/text.h"
#include "scull/executor/gpu/cuda/compiled_call.h"
#include "scull/executor/gpu/support/guarded.h"

struct ScullDevice {
  explicit ScullDevice(const scull::gpu::cuda::Hardware& hardware) : context(hardware.device) {
    const scull::gpu::cuda::Context::Entered entered(context);
    gpu = std::make_unique<scull::gpu::cuda::Gpu>(hardware);
  }
  ~ScullDevice() {
    const scull::gpu::cuda::Context::Entered entered(context);
    gpu.reset();
  }

  const scull::gpu::cuda::Context context;
  std::unique_ptr<scull::gpu::cuda::Gpu> gpu;
};

struct ScullKernel : scull::gpu::cuda::CompiledCall {
  using CompiledCall::CompiledCall;
};

namespace scull::gpu::cuda {
namespace {

// Calls `work(gpu)`.
template <typename Work>
ScullError OnGpu(ScullDevice* device, Work work) noexcept {
  const Context::Entered entered(device->context);
  return Guarded([&] { work(*device->gpu); });
}

// A ScullRecording is an executable graph.
CUgraphExec GraphOf(ScullRecording* recording) { return reinterpret_cast<CUgraphExec>(recording); }

ScullError CountDevices(int32_t* count) {
  return Guarded([&] { *count = CountGpus(); });
}

ScullError Describe(int32_t index, ScullDeviceInfo* info) {
  return Guarded([&] {
    const Hardware hardware = Hardware::Numbered(index);
    std::snprintf(info->description, sizeof(info->description), "%s", hardware.description.c_str());
    info->memory_bytes = hardware.memory_bytes;
    SetFeatures(*info, SCULL_HAS_EPILOGUES | SCULL_STORES_BFLOAT16 | SCULL_ONE_FOR_EACH_RANK |
                           (hardware.multiplies_bfloat16() ? SCULL_MULTIPLIES_BFLOAT16 : 0));
  });
}

ScullError Open(int32_t index, ScullDevice** device) {
  return Guarded([&] { *device = new ScullDevice(Hardware::Numbered(index)); });
}

void Close(ScullDevice* device) { delete device; }

ScullError Allocate(ScullDevice* device, uint64_t bytes, ScullMemory** memory) {
  return OnGpu(device, [&](Gpu&) {
    CUdeviceptr address = 0;
    const CUresult code = Driver().cuMemAlloc(&address, bytes);
    size_t free = 0, total = 0;
    if (code == CUDA_ERROR_OUT_OF_MEMORY && Driver().cuMemGetInfo(&free, &total) == CUDA_SUCCESS) {
      throw std::runtime_error(Text("the GPU is out of memory, with ", free >> 20, " of its ",
                                    total >> 20, " MiB free; a smaller batch needs less"));
    }
    Check(code, "cuMemAlloc");
    *memory = static_cast<ScullMemory*>(PointerTo(address));
  });
}

void Release(ScullDevice* device, ScullMemory* memory) {
  OnGpu(device, [&](Gpu&) { Driver().cuMemFree(AddressOf({memory})); });
}

ScullError WriteWith(ScullDevice* device, ScullPlace to, const void* from, uint64_t bytes,
                     const ScullThreads* threads) {
  return OnGpu(device, [&](Gpu& gpu) { gpu.stream.Write(AddressOf(to), from, bytes, threads); });
}

ScullError Write(ScullDevice* device, ScullPlace to, const void* from, uint64_t bytes) {
  return WriteWith(device, to, from, bytes, nullptr);
}

ScullError Read(ScullDevice* device, void* to, ScullPlace from, uint64_t bytes) {
  return OnGpu(device, [&](Gpu& gpu) { gpu.stream.Read(to, AddressOf(from), bytes); });
}

ScullError Decline(ScullDevice* device, const ScullCall* call) {
  return Guarded([&] { const Plan plan(device->gpu->limits, *call); });
}

ScullError Compile(ScullDevice* device, const ScullCall* call, ScullKernel** kernel,
                   uint64_t* scratch_bytes) {
  return OnGpu(device, [&](Gpu& gpu) {
    *kernel = new ScullKernel(gpu, *call);
    *scratch_bytes = (*kernel)->scratch_bytes();
  });
}

void Discard(ScullDevice* device, ScullKernel* kernel) {
  OnGpu(device, [&](Gpu&) { delete kernel; });
}

ScullError Launch(ScullDevice* device, ScullKernel* kernel, const ScullOperands* operands) {
  return OnGpu(device, [&](Gpu& gpu) { kernel->Launch(gpu, *operands); });
}

ScullError Finish(ScullDevice* device) {
  return OnGpu(device, [](Gpu& gpu) { gpu.stream.Finish(); });
}

ScullError Record(ScullDevice* device, int64_t count, ScullKernel* const* kernels,
                  const ScullOperands* const* operands, ScullRecording** recording) {
  const ScullError error = OnGpu(device, [&](Gpu& gpu) {
    auto graph = gpu.stream.Capture([&] {
      for (int64_t i = 0; i < count; ++i) kernels[i]->Launch(gpu, *operands[i]);
    });
    *recording = reinterpret_cast<ScullRecording*>(graph.release());
  });
  if (error != nullptr) NoteSlowerWay(error);
  return error;
}

ScullError Replay(ScullDevice* device, ScullRecording* recording) {
  return OnGpu(device, [&](Gpu& gpu) {
    Check(Driver().cuGraphLaunch(GraphOf(recording), gpu.stream.handle()), "cuGraphLaunch");
  });
}

void Forget(ScullDevice* device, ScullRecording* recording) {
  OnGpu(device, [&](Gpu&) { Driver().cuGraphExecDestroy(GraphOf(recording)); });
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
    .record = Record,
    .replay = Replay,
    .forget = Forget,
    .write_with = WriteWith,
};

}  // namespace
}  // namespace scull::gpu::cuda

const ScullChip* scull_chip() { return &scull::gpu::cuda::kTable; }
