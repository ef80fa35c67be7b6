#include "scull/estimator/serving/work_queue.h"

namespace scull::serving {

WorkQueue::WorkQueue(int threads) {
  const auto work = [this] {
    while (const Task task = Next()) {
      try {
        task();
      } catch (const std::exception&) {
        // The request that the task held is answered with an error when it is dropped.
      }
    }
  };
  for (int i = 0; i < threads; ++i) threads_.emplace_back(work);
}

WorkQueue::~WorkQueue() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void WorkQueue::Post(Task task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  changed_.notify_one();
}

Task WorkQueue::Next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return is_ending_ || !tasks_.empty(); });
  if (tasks_.empty()) return {};
  Task task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
}

}  // namespace scull::serving
