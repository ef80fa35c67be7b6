// A Queue runs commands on a device in order. It keeps their events, so that the next read or wait
// can report a command that failed in the meantime.
#pragma once

#include <deque>

#include "scull/executor/chip/scull_chip.h"
#include "scull/executor/gpu/opencl/hardware.h"

namespace scull::gpu::opencl {

// A ScullMemory is a cl_mem.
inline cl_mem BufferOf(ScullPlace place) { return reinterpret_cast<cl_mem>(place.memory); }

class Queue {
 public:
  explicit Queue(Hardware& hardware);

  Hardware& hardware() const { return hardware_; }
  cl_command_queue handle() const { return queue_.get(); }

  void Write(ScullPlace to, const void* from, size_t bytes);
  // Both throw if work that was queued since the last such call has failed.
  void Read(void* to, ScullPlace from, size_t bytes);
  void Finish();

  // Takes over the event of a queued command.
  void Watch(cl_event event);
  // A buffer of at least that size, for one command. CLBlast uses it from its start, so it cannot
  // be part of the host's scratch.
  cl_mem Temporary(size_t bytes);

 private:
  void ForgetEnded();
  void Report(cl_int code, const char* action);

  Hardware& hardware_;
  OwnedQueue queue_;
  std::deque<OwnedEvent> events_;
  cl_int failure_ = CL_SUCCESS;
  OwnedBuffer temporary_;
  size_t temporary_bytes_ = 0;
};

}  // namespace scull::gpu::opencl
