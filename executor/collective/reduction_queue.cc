#include "scull/executor/collective/reduction_queue.h"

#include <algorithm>
#include <chrono>

namespace scull {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace

ReductionQueue::~ReductionQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_one();
  thread_.join();
}

void ReductionQueue::Send(void* data, int64_t count, DType dtype) {
  {
    const std::lock_guard lock(mutex_);
    pending_.push_back({data, count, dtype});
  }
  has_work_.notify_one();
}

absl::Status ReductionQueue::Receive(const void* data) {
  const Clock::time_point start = Clock::now();
  std::unique_lock lock(mutex_);
  has_finished_.wait(lock, [&] {
    return data == nullptr ? pending_.empty()
                           : std::ranges::count(pending_, data, &Request::data) == 0;
  });
  stats_.waited_seconds += SecondsSince(start);
  return status_;
}

CommunicationStats ReductionQueue::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void ReductionQueue::Serve() {
  for (std::unique_lock lock(mutex_);;) {
    has_work_.wait(lock, [this] { return stopping_ || !pending_.empty(); });
    if (stopping_) return;
    const auto [data, count, dtype] = pending_.front();
    lock.unlock();
    const Clock::time_point start = Clock::now();
    const absl::Status status = ranks_->AllReduce(data, count, dtype);
    lock.lock();
    status_.Update(status);
    ++stats_.calls;
    stats_.bytes += count * static_cast<int64_t>(SizeOf(dtype));
    stats_.seconds += SecondsSince(start);
    pending_.pop_front();
    has_finished_.notify_all();
  }
}

}  // namespace scull
