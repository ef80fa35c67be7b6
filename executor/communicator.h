// A Communicator joins the processes, or ranks, that train one model together. An Executor sums a
// program's all_reduce ops through it, and the estimator also uses it to share values between
// ranks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "scull/framework/status.h"

namespace scull {

// Every rank must make the same calls in the same order, from one thread at a time.
class Communicator {
 public:
  // The processes that mpirun or srun started, or else this one alone. It starts MPI if need be,
  // and ends it when the process exits with status 0; any other exit makes the launcher end the
  // other ranks.
  static absl::StatusOr<std::shared_ptr<Communicator>> World();
  // This process by itself, whatever started it.
  static std::shared_ptr<Communicator> Alone();

  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // This rank's share of the CPUs that the ranks on its machine may use.
  virtual int threads() const = 0;

  // Replaces float32, float64 or int64 elements by their sums, with the same bits on every rank.
  virtual absl::Status AllReduce(void* data, int64_t count, DType dtype) = 0;
  // Gives every rank the bytes of rank `from`.
  virtual absl::Status Broadcast(std::span<std::byte> bytes, int from) = 0;
  // A rank calls this when it has missed a call that the others made. Its later calls fail at once,
  // and its exit ends the others.
  virtual void Abandon() = 0;
};

// The code of a run that was refused only because another rank's was.
inline constexpr absl::StatusCode kRefusedElsewhere = absl::StatusCode::kCancelled;

// Totals over an Executor's runs.
struct CommunicationStats {
  int64_t calls = 0;
  int64_t bytes = 0;
  double seconds = 0;         // Spent in all-reduces, waits for slower ranks included.
  double waited_seconds = 0;  // How long steps stood idle until a sum was ready.
};

}  // namespace scull
