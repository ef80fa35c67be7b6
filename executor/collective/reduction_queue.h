// A ReductionQueue issues an executor's all-reduces on a thread of its own, in the order that they
// are sent. The sums over the ranks therefore overlap with the steps that follow.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "scull/executor/communicator.h"

namespace scull {

// Thread-safe, but for one run at a time.
class ReductionQueue {
 public:
  explicit ReductionQueue(std::shared_ptr<Communicator> ranks)
      : ranks_(std::move(ranks)), thread_([this] { Serve(); }) {}
  ~ReductionQueue();

  // Queues the sum of `data` over the ranks, in place, and returns at once. The memory belongs to
  // the queue until Receive.
  void Send(void* data, int64_t count, DType dtype);
  // Waits until `data` holds its sum, or with null until all sums are done. Once any sum has
  // failed, every call returns that failure.
  absl::Status Receive(const void* data);

  Communicator& ranks() const { return *ranks_; }
  CommunicationStats stats() const;

 private:
  struct Request {
    void* data;
    int64_t count;
    DType dtype;
  };

  void Serve();

  const std::shared_ptr<Communicator> ranks_;
  mutable std::mutex mutex_;     // Guards all down to `stopping_`.
  std::deque<Request> pending_;  // The first is under way.
  absl::Status status_;
  CommunicationStats stats_;
  bool stopping_ = false;
  std::condition_variable has_work_, has_finished_;
  std::thread thread_;  // Last, since it uses the rest.
};

}  // namespace scull
