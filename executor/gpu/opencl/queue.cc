#include "scull/executor/gpu/opencl/queue.h"

#include <utility>

namespace scull::gpu::opencl {

Queue::Queue(Hardware& hardware)
    : hardware_(hardware),
      queue_(Create("clCreateCommandQueue", clCreateCommandQueue, hardware.context(),
                    hardware.device(), 0)) {}

void Queue::Write(ScullPlace to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  Check(clEnqueueWriteBuffer(handle(), BufferOf(to), CL_TRUE, to.offset, bytes, from, 0, nullptr,
                             nullptr),
        "clEnqueueWriteBuffer");
}

void Queue::Read(void* to, ScullPlace from, size_t bytes) {
  if (bytes == 0) return Finish();
  Report(clEnqueueReadBuffer(handle(), BufferOf(from), CL_TRUE, from.offset, bytes, to, 0, nullptr,
                             nullptr),
         "clEnqueueReadBuffer");
}

void Queue::Finish() { Report(clFinish(handle()), "clFinish"); }

void Queue::Watch(cl_event event) {
  constexpr size_t kEventsBetweenSweeps = 1024;
  events_.emplace_back(event);
  if (events_.size() % kEventsBetweenSweeps == 0) ForgetEnded();
}

cl_mem Queue::Temporary(size_t bytes) {
  if (bytes > temporary_bytes_) {
    temporary_ = hardware_.Allocate(bytes);  // The driver keeps the old one while it is in use.
    temporary_bytes_ = bytes;
  }
  return temporary_.get();
}

void Queue::ForgetEnded() {
  for (; !events_.empty(); events_.pop_front()) {
    cl_int status = CL_COMPLETE;
    const cl_int code = clGetEventInfo(events_.front().get(), CL_EVENT_COMMAND_EXECUTION_STATUS,
                                       sizeof(status), &status, nullptr);
    if (code != CL_SUCCESS) status = code;
    if (status > CL_COMPLETE) return;
    if (failure_ == CL_SUCCESS) failure_ = status;
  }
}

// A wait may succeed although a command before it did not; only that command's event says so.
void Queue::Report(cl_int code, const char* action) {
  ForgetEnded();
  Check(std::exchange(failure_, CL_SUCCESS), "a queued kernel");
  Check(code, action);
}

}  // namespace scull::gpu::opencl
