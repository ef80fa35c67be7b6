// The double of cuDNN's graph interface. Its heuristics offer first the engines that Scull must
// pass over.
#include <algorithm>
#include <set>

#include "scull/tests/executor/gpu/cuda/double/descriptors.h"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): these names are our own.

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace {

using cuda_double::Descriptor, cuda_double::Fails, cuda_double::Require, cuda_double::TheMachine;
using Notes = std::vector<cudnnBackendNumericalNote_t>;

constexpr int64_t kWorkspaceBytes = 3000;

std::set<const void*>& LiveDescriptors() {
  static auto& live = *new std::set<const void*>;
  return live;
}

Descriptor& Live(const void* handle) {
  Require(LiveDescriptors().contains(handle), "a descriptor outlives those that use it");
  return *static_cast<Descriptor*>(const_cast<void*>(handle));
}

// The documented type of each attribute that may be set, and the size of one value.
std::pair<cudnnBackendAttributeType_t, size_t> TypeOf(cudnnBackendAttributeName_t name) {
  switch (name) {
    case CUDNN_ATTR_TENSOR_DATA_TYPE:
    case CUDNN_ATTR_CONVOLUTION_COMP_TYPE:
      return {CUDNN_TYPE_DATA_TYPE, sizeof(cudnnDataType_t)};
    case CUDNN_ATTR_CONVOLUTION_CONV_MODE:
      return {CUDNN_TYPE_CONVOLUTION_MODE, sizeof(cudnnConvolutionMode_t)};
    case CUDNN_ATTR_ENGINEHEUR_MODE:
      return {CUDNN_TYPE_HEUR_MODE, sizeof(cudnnBackendHeurMode_t)};
    case CUDNN_ATTR_TENSOR_DIMENSIONS:
    case CUDNN_ATTR_TENSOR_STRIDES:
    case CUDNN_ATTR_TENSOR_UNIQUE_ID:
    case CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT:
    case CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS:
    case CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS:
    case CUDNN_ATTR_CONVOLUTION_POST_PADDINGS:
    case CUDNN_ATTR_CONVOLUTION_DILATIONS:
    case CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES:
    case CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS:
      return {CUDNN_TYPE_INT64, sizeof(int64_t)};
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA:
      return {CUDNN_TYPE_FLOAT, sizeof(float)};
    case CUDNN_ATTR_OPERATIONGRAPH_HANDLE:
    case CUDNN_ATTR_EXECUTION_PLAN_HANDLE:
      return {CUDNN_TYPE_HANDLE, sizeof(cudnnHandle_t)};
    case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS:
    case CUDNN_ATTR_VARIANT_PACK_WORKSPACE:
      return {CUDNN_TYPE_VOID_PTR, sizeof(void*)};
    default:
      return {CUDNN_TYPE_BACKEND_DESCRIPTOR, sizeof(cudnnBackendDescriptor_t)};
  }
}

// The engine with no notes stands for the one of cuDNN 9.19 that is inexact all the same.
std::vector<Notes> EnginesFor(const Descriptor& heuristics) {
  if (heuristics.One<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) !=
      CUDNN_HEUR_MODE_FALLBACK) {
    return {{},
            {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC},
            {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION},
            {CUDNN_NUMERICAL_NOTE_FFT}};
  }
  if (Fails("cuDNN's plain engines")) return {};
  return {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}};
}

void Inherit(Descriptor& to, const Descriptor* operation, const Notes& notes) {
  to.operation = operation;
  to.notes = notes;
  to.is_final = true;
}

}  // namespace

const Descriptor& Descriptor::Part(cudnnBackendAttributeName_t name) const {
  const Descriptor& part = Live(One<const void*>(name));
  Require(part.is_final, "a descriptor is finalized before another uses it");
  return part;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* library) {
  cuda_double::RequireContext("cudnnCreate");
  if (Fails("cudnnCreate")) return CUDNN_STATUS_NOT_INITIALIZED;
  *library = new cudnnContext;
  ++TheMachine().live_handles;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t library) {
  cuda_double::RequireContext("cudnnDestroy");
  delete library;
  --TheMachine().live_handles;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t library, cudaStream_t stream) {
  library->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

const char* cudnnGetErrorString(cudnnStatus_t code) {
  return code == CUDNN_STATUS_NOT_SUPPORTED ? "CUDNN_STATUS_NOT_SUPPORTED" : "a CUDNN_STATUS";
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* handle) {
  if (type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR && Fails("cuDNN's graphs"))
    return CUDNN_STATUS_NOT_SUPPORTED;
  *handle = new Descriptor{type};
  LiveDescriptors().insert(*handle);
  ++TheMachine().live_handles;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  const Descriptor* descriptor = &Live(handle);
  LiveDescriptors().erase(handle);
  delete descriptor;
  --TheMachine().live_handles;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  Descriptor& descriptor = Live(handle);
  Require(!descriptor.is_final, "a finalized descriptor does not change");
  Require(type == TypeOf(name).first,
          "the attribute " + std::to_string(name) + " is given its type");
  const char* bytes = static_cast<const char*>(values);
  descriptor.attributes[name].assign(bytes, bytes + count * TypeOf(name).second);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  Descriptor& descriptor = Live(handle);
  if (descriptor.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    descriptor.One<cudnnHandle_t>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
    descriptor.operation = &descriptor.Part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
    cuda_double::CheckOperation(*descriptor.operation);
  } else if (descriptor.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    descriptor.operation = descriptor.Part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).operation;
  } else if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    cuda_double::RequireContext("making an execution plan");
    cuda_double::RequireNoCapture("making an execution plan");
    if (Fails("cuDNN's plans")) return CUDNN_STATUS_NOT_SUPPORTED;
    descriptor.One<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
    const Descriptor& configuration = descriptor.Part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    Inherit(descriptor, configuration.operation, configuration.notes);
  }
  descriptor.is_final = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t* count, void* values) {
  const Descriptor& descriptor = Live(handle);
  Require(descriptor.is_final, "only a finalized descriptor is asked");
  const auto* given = static_cast<cudnnBackendDescriptor_t*>(values);
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const std::vector<Notes> engines = EnginesFor(descriptor);
    *count = std::ssize(engines);
    for (int64_t i = 0; i < std::min(room, *count); ++i)
      Inherit(Live(given[i]), descriptor.operation, engines[i]);
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    Inherit(Live(given[0]), descriptor.operation, descriptor.notes);
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE && type == CUDNN_TYPE_NUMERICAL_NOTE) {
    *count = std::ssize(descriptor.notes);
    std::copy_n(descriptor.notes.begin(), std::min(room, *count),
                static_cast<cudnnBackendNumericalNote_t*>(values));
  } else {
    Require(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == CUDNN_TYPE_INT64,
            "the double knows the attribute");
    *static_cast<int64_t*>(values) = kWorkspaceBytes;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t library, cudnnBackendDescriptor_t planned,
                                  cudnnBackendDescriptor_t packed) {
  if (Fails("cudnnBackendExecute")) return CUDNN_STATUS_EXECUTION_FAILED;
  const Descriptor &plan = Live(planned), &pack = Live(packed), &operation = Live(plan.operation);
  Require(plan.is_final && pack.is_final, "a plan and its addresses are finalized");
  Require(plan.notes == Notes{CUDNN_NUMERICAL_NOTE_TENSOR_CORE},
          "the engine is exact and deterministic");
  Require(cuda_double::CheckOperation(operation), "cuDNN gets no float32");
  const auto ids = pack.All<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto pointers = pack.All<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  cuda_double::Addresses addresses;
  for (size_t i = 0; i < ids.size(); ++i) addresses[ids[i]] = pointers.at(i);
  Require(addresses.size() == pointers.size(), "each id has one address");
  void* workspace = pack.One<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  cuda_double::Enqueue(
      library->stream, [workspace, work = cuda_double::WorkOf(operation, addresses)] {
        cuda_double::RequireDeviceMemory(workspace, kWorkspaceBytes, 128, "cuDNN's workspace");
        std::memset(workspace, 0xff, kWorkspaceBytes);
        work();
      });
  return CUDNN_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
