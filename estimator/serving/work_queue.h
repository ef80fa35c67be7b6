// A WorkQueue runs tasks on threads of its own, in the order in which they came.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace scull::serving {

using Task = std::function<void()>;
// Has a task run later, on some thread that whoever made this function has chosen. Thread-safe.
using Poster = std::function<void(Task)>;

// A task that throws, as for lack of memory, ends without ending its thread. Thread-safe.
class WorkQueue {
 public:
  explicit WorkQueue(int threads);
  // Runs the tasks that are left, and any that those post.
  ~WorkQueue();

  void Post(Task task);
  Poster poster() {
    return [this](Task task) { Post(std::move(task)); };
  }

 private:
  // Empty once the queue is ending and has no more.
  Task Next();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  bool is_ending_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace scull::serving
