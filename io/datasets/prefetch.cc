#include "scull/io/datasets/prefetch.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

namespace scull {
namespace {

size_t ByteSize(const Batch& batch) {
  size_t bytes = batch.source_rows.size() * sizeof(int64_t);
  for (const auto& entry : batch.tensors) bytes += entry.second.byte_size();
  return bytes;
}

class Prefetcher final : public BatchIterator {
 public:
  explicit Prefetcher(std::unique_ptr<BatchIterator> source)
      : source_(std::move(source)), thread_([this] { Produce(); }) {}

  ~Prefetcher() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_producer_.notify_one();
    thread_.join();
  }

  absl::StatusOr<std::optional<Batch>> Next() override {
    std::unique_lock lock(mutex_);
    wake_consumer_.wait(lock, [this] { return !queue_.empty() || outcome_.has_value(); });
    if (queue_.empty()) {
      SCULL_RETURN_IF_ERROR(*outcome_);
      return std::nullopt;
    }
    Batch batch = std::move(queue_.front());
    queue_.pop_front();
    queued_bytes_ -= ByteSize(batch);
    if (!refilling_ && !IsHalfFull()) {
      refilling_ = true;
      lock.unlock();
      wake_producer_.notify_one();
    }
    return batch;
  }

 private:
  bool Holds(size_t batches, size_t bytes) const {
    return queue_.size() >= 2 && (queue_.size() >= batches || queued_bytes_ >= bytes);
  }
  bool IsFull() const { return Holds(kPrefetchBatches, kPrefetchBytes); }
  bool IsHalfFull() const { return Holds(kPrefetchBatches / 2, kPrefetchBytes / 2); }

  // An exception from a user's dataset would otherwise end the process from this thread.
  absl::StatusOr<std::optional<Batch>> ReadSource() {
    try {
      return source_->Next();
    } catch (const std::exception& error) {
      return absl::UnknownError(Text("the dataset threw an exception: ", error.what()));
    }
  }

  void Produce() {
    std::unique_lock lock(mutex_);
    while (!outcome_.has_value()) {
      wake_producer_.wait(lock, [this] { return refilling_ || stopping_; });
      if (stopping_) return;
      lock.unlock();
      absl::StatusOr<std::optional<Batch>> next = ReadSource();
      lock.lock();
      if (next.ok() && next->has_value()) {
        queued_bytes_ += ByteSize(**next);
        queue_.push_back(**std::move(next));
        refilling_ = !IsFull();
      } else {
        outcome_ = next.status();
      }
      wake_consumer_.notify_one();
    }
  }

  const std::unique_ptr<BatchIterator> source_;

  std::mutex mutex_;  // Guards all down to `stopping_`.
  std::deque<Batch> queue_;
  size_t queued_bytes_ = 0;
  std::optional<absl::Status> outcome_;  // Set when the source has ended or failed.
  bool refilling_ = true;
  bool stopping_ = false;

  std::condition_variable wake_producer_;
  std::condition_variable wake_consumer_;
  std::thread thread_;  // Last, since it uses the rest.
};

}  // namespace

absl::StatusOr<std::unique_ptr<BatchIterator>> Prefetch(std::unique_ptr<BatchIterator> source) {
  try {
    return std::make_unique<Prefetcher>(std::move(source));
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(Text("cannot start the prefetch thread: ", error.what()));
  }
}

}  // namespace scull
