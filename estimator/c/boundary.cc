#include "scull/estimator/c/boundary.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <exception>
#include <new>
#include <span>
#include <utility>

#include "scull/estimator/settings/precision.h"

namespace scull {
namespace {

// Reporting must work with no memory left, so an exception's message needs no allocation.
thread_local std::string status_message;
thread_local char exception_message[256];
thread_local const char* latest_message = "";

// Far more than any release's options; a larger size is a struct that was never set.
constexpr size_t kMaxOptionsSize = 4096;

ScullStatus CodeOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
      return SCULL_ERROR_INVALID;
    case absl::StatusCode::kNotFound:
      return SCULL_ERROR_NOT_FOUND;
    case absl::StatusCode::kDataLoss:
      return SCULL_ERROR_DAMAGED;
    case absl::StatusCode::kUnimplemented:
      return SCULL_ERROR_UNSUPPORTED;
    case absl::StatusCode::kResourceExhausted:
      return SCULL_ERROR_EXHAUSTED;
    default:
      return SCULL_ERROR_OTHER;
  }
}

}  // namespace

ScullStatus Report(const char* function, const absl::Status& status) {
  if (status.ok()) return SCULL_OK;
  status_message = Text(function, ": ", status.message());
  latest_message = status_message.c_str();
  return CodeOf(status);
}

ScullStatus ReportCurrentException(const char* function) noexcept {
  const auto report = [function](ScullStatus code, const char* reason) {
    std::snprintf(exception_message, sizeof exception_message, "%s: %s", function, reason);
    latest_message = exception_message;
    return code;
  };
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return report(SCULL_ERROR_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    return report(SCULL_ERROR_OTHER, error.what());
  } catch (...) {
    return report(SCULL_ERROR_OTHER, "an unknown exception");
  }
}

absl::Status ReadOptions(const void* given, size_t first_size, void* known, size_t known_size) {
  if (given == nullptr) return {};
  const size_t size = *static_cast<const size_t*>(given);
  if (size < first_size || size > kMaxOptionsSize)
    return InvalidArgument("options.size is ", size, "; set it to sizeof the struct");
  const std::span bytes(static_cast<const char*>(given), size);
  const size_t shared = std::min(size, known_size);
  if (std::ranges::any_of(bytes.subspan(shared), [](char byte) { return byte != 0; }))
    return absl::UnimplementedError("an option is set that is newer than Scull " SCULL_VERSION);
  std::memcpy(known, given, shared);
  return {};
}

absl::StatusOr<ExecutorOptions> ToExecutorOptions(const char* device, int64_t threads,
                                                  const char* precision) {
  if (!std::in_range<int>(threads)) return InvalidArgument("options.threads is ", threads);
  ExecutorOptions options{.threads = static_cast<int>(threads)};
  if (device != nullptr) options.device = device;
  if (precision != nullptr) {
    SCULL_ASSIGN_OR_RETURN(options.precision, ParsePrecision(precision));
  }
  SCULL_RETURN_IF_ERROR(Executor(options).Run(Program(), {}, {}, Scope()).status());
  return options;
}

}  // namespace scull

const char* scull_version(void) { return SCULL_VERSION; }

const char* scull_error_message(void) { return scull::latest_message; }
