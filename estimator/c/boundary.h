// Every function of the C API uses these at its edge, to check its arguments, to carry tensors in
// and out, and to turn a status or an exception into a ScullStatus and a message.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "scull/estimator/c/scull.h"
#include "scull/executor/executor.h"
#include "scull/framework/types/type.h"

// The views point into the members before them.
struct ScullTensors {
  scull::TensorMap values;
  std::map<std::string, scull::Ints> shapes;  // Of tensors with no data.
  std::vector<ScullTensor> views;
};

namespace scull {

// Both give the code to return, and keep the message for scull_error_message() on this thread.
ScullStatus Report(const char* function, const absl::Status& status);
ScullStatus ReportCurrentException(const char* function) noexcept;

// Runs the body of a C function.
template <typename Body>
ScullStatus Guard(const char* function, const Body& body) noexcept {
  try {
    return Report(function, body());
  } catch (...) {
    return ReportCurrentException(function);
  }
}

// Runs the body of a C function that makes a handle.
template <typename Handle, typename Body>
ScullStatus Guard(const char* function, Handle** result, const Body& body) noexcept {
  return Guard(function, [&]() -> absl::Status {
    if (result == nullptr) return InvalidArgument("the pointer for the result is NULL");
    *result = nullptr;
    SCULL_ASSIGN_OR_RETURN(std::unique_ptr<Handle> handle, body());
    *result = handle.release();
    return {};
  });
}

template <typename Handle>
using Made = absl::StatusOr<std::unique_ptr<Handle>>;

#define SCULL_REQUIRE_POINTER(argument) \
  if ((argument) == nullptr) return ::scull::InvalidArgument(#argument " is NULL")

inline std::string OrEmpty(const char* text) { return text == nullptr ? "" : text; }

inline const char* TextAt(const std::vector<std::string>& texts, size_t index) {
  return index < texts.size() ? texts[index].c_str() : nullptr;
}

// Copies a size-prefixed struct, which may be null or from another release, over `known`, which is
// all defaults. `first_size` is its size in the first release.
absl::Status ReadOptions(const void* given, size_t first_size, void* known, size_t known_size);

// Refuses at once what an Executor would refuse at its first run.
absl::StatusOr<ExecutorOptions> ToExecutorOptions(const char* device, int64_t threads,
                                                  const char* precision);

// Checks the caller's tensors, and borrows their memory. `argument` names them in errors.
absl::StatusOr<TensorMap> BorrowTensors(const ScullTensor* tensors, size_t count,
                                        const char* argument);

Made<ScullTensors> ListValues(absl::StatusOr<TensorMap> values);
std::unique_ptr<ScullTensors> ListTypes(const std::map<std::string, Type>& types);

}  // namespace scull
