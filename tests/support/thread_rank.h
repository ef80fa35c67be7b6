// Lets a test run several ranks in one process, with no MPI.
#pragma once

#include <algorithm>
#include <barrier>
#include <vector>

#include "scull/executor/communicator.h"

namespace scull {

// One of several threads that stand in for the ranks of a run.
class ThreadRank final : public Communicator {
 public:
  static constexpr int kCount = 3;
  struct Shared {
    std::barrier<> barrier{kCount};
    std::vector<std::byte> bytes;
  };

  ThreadRank(int rank, Shared& shared) : rank_(rank), shared_(shared) {}

  int rank() const override { return rank_; }
  int size() const override { return kCount; }
  int threads() const override { return 1; }
  void Abandon() override {}

  absl::Status Broadcast(std::span<std::byte> bytes, int from) override {
    if (rank_ == from) shared_.bytes.assign(bytes.begin(), bytes.end());
    shared_.barrier.arrive_and_wait();
    if (rank_ != from) std::ranges::copy(shared_.bytes, bytes.begin());
    shared_.barrier.arrive_and_wait();
    return {};
  }

  absl::Status AllReduce(void* data, int64_t count, DType dtype) override {
    if (dtype == DType::kInt64) return Sum(std::span(static_cast<int64_t*>(data), count));
    if (dtype == DType::kFloat64) return Sum(std::span(static_cast<double*>(data), count));
    return Sum(std::span(static_cast<float*>(data), count));
  }

 private:
  template <typename T>
  absl::Status Sum(std::span<T> sums) {
    const std::vector<T> own(sums.begin(), sums.end());
    std::ranges::fill(sums, 0);
    for (int from = 0; from < kCount; ++from) {
      std::vector<T> part = own;
      SCULL_RETURN_IF_ERROR(Broadcast(std::as_writable_bytes(std::span(part)), from));
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += part[i];
    }
    return {};
  }

  const int rank_;
  Shared& shared_;
};

}  // namespace scull
