// These helpers wrap OpenCL's C calls, so that handles have owners and failures are exceptions.
// plugin.cc catches every exception.
#pragma once

#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>

namespace scull::gpu::opencl {

// Throws a std::runtime_error that names `action` and the code, unless that is CL_SUCCESS.
void Check(cl_int code, const char* action);

template <typename Handle, auto kRelease>
struct Releaser {
  void operator()(Handle handle) const { kRelease(handle); }
};
template <typename Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Handle, kRelease>>;

using OwnedBuffer = Owned<cl_mem, clReleaseMemObject>;
using OwnedContext = Owned<cl_context, clReleaseContext>;
using OwnedEvent = Owned<cl_event, clReleaseEvent>;
using OwnedKernel = Owned<cl_kernel, clReleaseKernel>;
using OwnedProgram = Owned<cl_program, clReleaseProgram>;
using OwnedQueue = Owned<cl_command_queue, clReleaseCommandQueue>;

// Calls one of the clCreate functions, whose last parameter takes the code.
template <typename Function, typename... Args>
auto Create(const char* action, Function create, Args... args) {
  cl_int code = CL_SUCCESS;
  const auto handle = create(args..., &code);
  Check(code, action);
  return handle;
}

// Calls one of the clGet...Info functions, for a number or a std::string.
template <typename T, typename Function, typename... Args>
T Ask(Function get, Args... args) {
  constexpr const char* kAction = "a query";
  T value{};
  if constexpr (std::is_same_v<T, std::string>) {
    size_t size = 0;
    Check(get(args..., 0, nullptr, &size), kAction);
    value.resize(size + 1);
    Check(get(args..., size, value.data(), nullptr), kAction);
    value.resize(value.find('\0'));
  } else {
    Check(get(args..., sizeof(value), &value, nullptr), kAction);
  }
  return value;
}

}  // namespace scull::gpu::opencl
