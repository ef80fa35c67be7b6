// The double of libcuda.so.1.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>
#include <memory>
#include <vector>

#include "scull/tests/executor/gpu/cuda/double/machine.h"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): these names are our own.

using cuda_double::Fails, cuda_double::Require, cuda_double::RequireContext;
using cuda_double::RequireNoCapture, cuda_double::TheMachine;
using Work = std::function<void()>;

struct CUctx_st {
  int users = 0;
  bool is_spoiled = false;  // After a fault, every call fails until the context is made anew.
};

struct CUstream_st {
  std::deque<Work> queue;
  int64_t done = 0;  // The work that has left the queue.
};

struct CUevent_st {
  CUstream stream = nullptr;
  int64_t position = 0;
};

struct CUgraph_st {
  std::vector<Work> nodes;
};
struct CUgraphExec_st : CUgraph_st {};

// A module has one function, so it stands for that too.
struct CUmod_st {
  int file;
  void* library;
  cuda_double::HostKernel* kernel;
  bool has_barriers;
};

namespace {

using Allocations = std::map<const char*, size_t>;

struct State {
  std::map<int, CUctx_st> contexts;
  Allocations on_device, pinned;
  size_t used_bytes = 0;
  bool is_initialized = false;
};

State& TheState() {
  static State& state = *new State;
  return state;
}

thread_local std::vector<CUcontext> current_contexts;
thread_local CUstream capturing_stream = nullptr;
thread_local CUgraph captured_graph = nullptr;

bool Holds(const Allocations& allocations, const void* start, size_t bytes) {
  const char* first = static_cast<const char*>(start);
  auto found = allocations.upper_bound(first);
  if (found == allocations.begin()) return false;
  --found;
  return first + bytes <= found->first + found->second;
}

// Its address is a multiple of 256, as the driver promises, but of nothing larger.
char* Allocate(Allocations& allocations, size_t bytes) {
  char* memory = static_cast<char*>(operator new(bytes + 256, std::align_val_t{512})) + 256;
  std::memset(memory, 0xff, bytes);
  allocations[memory] = bytes;
  ++TheMachine().live_handles;
  return memory;
}

void Free(Allocations& allocations, void* memory) {
  Require(allocations.erase(static_cast<char*>(memory)) == 1, "only an allocation is freed");
  operator delete(static_cast<char*>(memory) - 256, std::align_val_t{512});
  --TheMachine().live_handles;
}

template <typename Handle, typename... Members>
CUresult Make(Handle** handle, Members... members) {
  *handle = new Handle{members...};
  ++TheMachine().live_handles;
  return CUDA_SUCCESS;
}

template <typename Handle>
CUresult Destroy(Handle* handle, const char* call) {
  RequireContext(call);
  delete handle;
  --TheMachine().live_handles;
  return CUDA_SUCCESS;
}

// Starts a call that works on a GPU, and gives its error, if it has one.
CUresult Begin(const char* call) {
  RequireContext(call);
  if (current_contexts.back()->is_spoiled) return CUDA_ERROR_ILLEGAL_ADDRESS;
  return Fails(call) ? CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES : CUDA_SUCCESS;
}

CUresult RunUpTo(CUstream stream, int64_t position, const char* call) {
  RequireNoCapture(call);
  RequireContext(call);
  for (; stream != nullptr && stream->done < position; ++stream->done) {
    if (!current_contexts.back()->is_spoiled) stream->queue.front()();
    stream->queue.pop_front();
  }
  return Begin(call);
}

int64_t EndOf(CUstream stream) { return stream->done + std::ssize(stream->queue); }

CUresult Copy(void* to, const void* from, size_t bytes, bool to_device, CUstream stream) {
  RequireNoCapture("a copy");
  if (const CUresult code = Begin(to_device ? "cuMemcpyHtoDAsync" : "cuMemcpyDtoHAsync"))
    return code;
  cuda_double::RequireDeviceMemory(to_device ? to : from, bytes, 1, "a copy");
  Require(Holds(TheState().pinned, to_device ? from : to, bytes),
          "a copy is asynchronous only from or to pinned memory");
  stream->queue.emplace_back([=] { std::memcpy(to, from, bytes); });
  return CUDA_SUCCESS;
}

}  // namespace

namespace cuda_double {

void RequireContext(const std::string& call) {
  Require(!current_contexts.empty() && current_contexts.back()->users > 0,
          call + " needs a context");
}

void RequireNoCapture(const std::string& call) {
  Require(capturing_stream == nullptr, call + " may not happen during a capture");
}

void RequireDeviceMemory(const void* start, size_t bytes, size_t alignment,
                         const std::string& what) {
  Require(Holds(TheState().on_device, start, bytes), what + " lies in one allocation on the GPU");
  Require(reinterpret_cast<uintptr_t>(start) % alignment == 0,
          what + " is aligned to " + std::to_string(alignment) + " bytes");
}

void Enqueue(CUstream stream, Work work) {
  RequireContext("queueing work");
  Require(stream != nullptr, "the default stream would wait for the host program's work");
  Require(capturing_stream == nullptr || capturing_stream == stream, "a capture has one stream");
  Work counted = [work = std::move(work)] {
    if (current_contexts.back()->is_spoiled) return;
    if (++TheMachine().counts["kernels run"] == TheMachine().faulting_kernel) {
      current_contexts.back()->is_spoiled = true;
    } else {
      work();
    }
  };
  ++TheMachine().counts[capturing_stream == nullptr ? "queued" : "captured"];
  if (capturing_stream == nullptr) return stream->queue.push_back(std::move(counted));
  captured_graph->nodes.push_back(std::move(counted));
}

}  // namespace cuda_double

// ---- Devices and contexts ----

CUresult cuInit(unsigned flags) {
  Require(flags == 0, "cuInit takes no flags");
  TheState().is_initialized = TheMachine().gpus > 0;
  return TheState().is_initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

// The real NVRTC asks any driver that it finds for this, to keep a cache there.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*id*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDriverGetVersion(int* version) {
  *version = TheMachine().driver_version;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char** name) {
  static const std::map<CUresult, const char*> kNames = {
      {CUDA_ERROR_NO_DEVICE, "CUDA_ERROR_NO_DEVICE"},
      {CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
      {CUDA_ERROR_ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS"},
      {CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"}};
  *name = kNames.contains(code) ? kNames.at(code) : nullptr;
  return *name == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*code*/, const char** meaning) {
  *meaning = "from the test double";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  Require(TheState().is_initialized, "cuInit comes first");
  *count = TheMachine().gpus;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  Require(TheState().is_initialized && index >= 0 && index < TheMachine().gpus, "the GPU exists");
  *device = index;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int room, CUdevice device) {
  std::snprintf(name, room, "Test double %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  const bool is_major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
  Require(is_major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
          "the double knows the attribute");
  *value = is_major ? TheMachine().capability / 10 : TheMachine().capability % 10;
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  *bytes = TheMachine().memory_bytes;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &TheState().contexts[device];
  ++(*context)->users;
  ++TheMachine().live_handles;
  TheMachine().last_opened_gpu = device;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  CUctx_st& context = TheState().contexts[device];
  Require(current_contexts.empty(), "each context that was pushed has been popped");
  if (--context.users == 0) context.is_spoiled = false;
  --TheMachine().live_handles;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  current_contexts.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  RequireContext("cuCtxPopCurrent");
  *context = current_contexts.back();
  current_contexts.pop_back();
  return CUDA_SUCCESS;
}

// ---- Memory ----

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  RequireNoCapture("cuMemAlloc");
  Require(bytes > 0, "an allocation is not empty");
  if (const CUresult code = Begin("cuMemAlloc")) return code;
  if (TheState().used_bytes + bytes > TheMachine().memory_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  TheState().used_bytes += bytes;
  *address = reinterpret_cast<CUdeviceptr>(Allocate(TheState().on_device, bytes));
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  RequireNoCapture("cuMemFree");
  RequireContext("cuMemFree");
  char* memory = reinterpret_cast<char*>(address);
  TheState().used_bytes -= TheState().on_device.at(memory);
  Free(TheState().on_device, memory);
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *total = TheMachine().memory_bytes;
  *free = *total - std::min(*total, TheState().used_bytes);
  return Begin("cuMemGetInfo");
}

CUresult cuMemAllocHost(void** memory, size_t bytes) {
  RequireNoCapture("cuMemAllocHost");
  if (const CUresult code = Begin("cuMemAllocHost")) return code;
  *memory = Allocate(TheState().pinned, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* memory) {
  RequireContext("cuMemFreeHost");
  Free(TheState().pinned, memory);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return Copy(reinterpret_cast<void*>(to), from, bytes, true, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return Copy(to, reinterpret_cast<void*>(from), bytes, false, stream);
}

// ---- Streams, events and graphs ----

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  const CUresult code = Begin("cuStreamCreate");
  return code != CUDA_SUCCESS ? code : Make(stream);
}

CUresult cuStreamDestroy(CUstream stream) {
  Require(stream->queue.empty(), "a stream has finished before its pinned memory is freed");
  return Destroy(stream, "cuStreamDestroy");
}

CUresult cuStreamSynchronize(CUstream stream) {
  return RunUpTo(stream, EndOf(stream), "cuStreamSynchronize");
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  const CUresult code = Begin("cuEventCreate");
  return code != CUDA_SUCCESS ? code : Make(event);
}

CUresult cuEventDestroy(CUevent event) { return Destroy(event, "cuEventDestroy"); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  RequireNoCapture("recording an event that the host waits for");
  *event = {stream, EndOf(stream)};
  return Begin("cuEventRecord");
}

CUresult cuEventSynchronize(CUevent event) {
  return RunUpTo(event->stream, event->position, "cuEventSynchronize");
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  RequireNoCapture("cuStreamBeginCapture");
  Require(stream != nullptr, "the default stream cannot be captured");
  Require(mode != CU_STREAM_CAPTURE_MODE_GLOBAL, "a capture leaves the host's other threads alone");
  if (const CUresult code = Begin("cuStreamBeginCapture")) return code;
  capturing_stream = stream;
  return Make(&captured_graph);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  Require(stream == capturing_stream, "the thread that began a capture ends it");
  capturing_stream = nullptr;
  *graph = captured_graph;
  return Begin("cuStreamEndCapture");
}

CUresult cuGraphDestroy(CUgraph graph) { return Destroy(graph, "cuGraphDestroy"); }

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  const CUresult code = Begin("cuGraphInstantiate");
  return code != CUDA_SUCCESS ? code : Make(executable, *graph);
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  RequireNoCapture("cuGraphLaunch");
  if (const CUresult code = Begin("cuGraphLaunch")) return code;
  stream->queue.insert(stream->queue.end(), graph->nodes.begin(), graph->nodes.end());
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec graph) { return Destroy(graph, "cuGraphExecDestroy"); }

// ---- Kernels ----

// The file stays open, so that no other module gets its name.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  RequireNoCapture("cuModuleLoadData");
  if (const CUresult code = Begin("cuModuleLoadData")) return code;
  cuda_double::ImageHeader header;
  std::memcpy(&header, image, sizeof(header));
  Require(header.capability == TheMachine().capability, "machine code is for this very GPU");
  const int file = memfd_create("kernel", MFD_CLOEXEC);
  const ssize_t written =
      write(file, static_cast<const char*>(image) + sizeof(header), header.library_bytes);
  void* library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
  Require(written > 0 && library != nullptr, "the image is one that NVRTC made");
  return Make(module, file, library,
              static_cast<cuda_double::HostKernel*>(dlsym(library, "kernel")),
              header.has_barriers != 0);
}

CUresult cuModuleUnload(CUmodule module) {
  dlclose(module->library);
  close(module->file);
  return Destroy(module, "cuModuleUnload");
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  Require(dlsym(module->library, name) != nullptr, "the module has a kernel of that name");
  *function = reinterpret_cast<CUfunction>(module);
  return Begin("cuModuleGetFunction");
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned block_size, unsigned block_y, unsigned block_z,
                        unsigned /*shared_bytes*/, CUstream stream, void** arguments,
                        void** extra) {
  if (const CUresult code = Begin("cuLaunchKernel")) return code;
  Require(blocks >= 1 && blocks < 1U << 31 && block_size >= 1 && block_size <= 1024,
          "a grid and its blocks keep to their limits");
  Require(grid_y * grid_z * block_y * block_z == 1 && extra == nullptr,
          "the double knows the launch");
  const CUmod_st& module = *reinterpret_cast<CUmodule>(function);
  // The arguments are copied now, and pointers are checked whenever the kernel runs.
  std::vector<uint64_t> values(module.kernel->argument_count);
  for (size_t i = 0; i < values.size(); ++i)
    std::memcpy(&values[i], arguments[i], std::abs(module.kernel->argument_sizes[i]));
  cuda_double::Enqueue(stream, [=]() mutable {
    std::vector<void*> copies;
    for (size_t i = 0; i < values.size(); ++i) {
      if (module.kernel->argument_sizes[i] < 0 && values[i] != 0)
        cuda_double::RequireDeviceMemory(reinterpret_cast<void*>(values[i]), 1, 1,
                                         "a kernel's operand");
      copies.push_back(&values[i]);
    }
    cuda_double::RunGrid(*module.kernel, module.has_barriers, blocks, block_size, copies.data());
  });
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
