#include "scull/executor/gpu/opencl/api.h"

#include <stdexcept>

#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu::opencl {
namespace {

// Names the codes that the plug-in's calls can give.
const char* NameOf(cl_int code) {
#define SCULL_NAME(name) \
  case name:             \
    return #name
  switch (code) {
    SCULL_NAME(CL_DEVICE_NOT_FOUND);
    SCULL_NAME(CL_DEVICE_NOT_AVAILABLE);
    SCULL_NAME(CL_COMPILER_NOT_AVAILABLE);
    SCULL_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    SCULL_NAME(CL_OUT_OF_RESOURCES);
    SCULL_NAME(CL_OUT_OF_HOST_MEMORY);
    SCULL_NAME(CL_BUILD_PROGRAM_FAILURE);
    SCULL_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    SCULL_NAME(CL_INVALID_VALUE);
    SCULL_NAME(CL_INVALID_PLATFORM);
    SCULL_NAME(CL_INVALID_DEVICE);
    SCULL_NAME(CL_INVALID_CONTEXT);
    SCULL_NAME(CL_INVALID_COMMAND_QUEUE);
    SCULL_NAME(CL_INVALID_MEM_OBJECT);
    SCULL_NAME(CL_INVALID_BINARY);
    SCULL_NAME(CL_INVALID_BUILD_OPTIONS);
    SCULL_NAME(CL_INVALID_PROGRAM);
    SCULL_NAME(CL_INVALID_PROGRAM_EXECUTABLE);
    SCULL_NAME(CL_INVALID_KERNEL_NAME);
    SCULL_NAME(CL_INVALID_KERNEL);
    SCULL_NAME(CL_INVALID_ARG_INDEX);
    SCULL_NAME(CL_INVALID_ARG_VALUE);
    SCULL_NAME(CL_INVALID_ARG_SIZE);
    SCULL_NAME(CL_INVALID_KERNEL_ARGS);
    SCULL_NAME(CL_INVALID_WORK_GROUP_SIZE);
    SCULL_NAME(CL_INVALID_WORK_ITEM_SIZE);
    SCULL_NAME(CL_INVALID_EVENT);
    SCULL_NAME(CL_INVALID_OPERATION);
    SCULL_NAME(CL_INVALID_BUFFER_SIZE);
    SCULL_NAME(CL_INVALID_GLOBAL_WORK_SIZE);
    default:
      return "an error";
  }
#undef SCULL_NAME
}

}  // namespace

void Check(cl_int code, const char* action) {
  if (code != CL_SUCCESS)
    throw std::runtime_error(Text(action, " gave ", NameOf(code), " (", code, ")"));
}

}  // namespace scull::gpu::opencl
