// Assertions on Status and StatusOr.
#pragma once

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "scull/framework/status.h"

namespace scull {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

inline testing::AssertionResult IsErrorWith(const absl::Status& status,
                                            const std::vector<std::string>& pieces) {
  if (status.ok()) return testing::AssertionFailure() << "it succeeded";
  for (const std::string& piece : pieces) {
    if (Text(status.message()).find(piece) == std::string::npos) {
      return testing::AssertionFailure() << "'" << piece << "' is missing from: " << status;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace scull

#define EXPECT_OK(...) EXPECT_EQ(::scull::StatusOf(__VA_ARGS__), absl::OkStatus())
#define ASSERT_OK(...) ASSERT_EQ(::scull::StatusOf(__VA_ARGS__), absl::OkStatus())
// Expects an error whose message holds each of the given pieces.
#define EXPECT_ERROR(result, ...) \
  EXPECT_TRUE(::scull::IsErrorWith(::scull::StatusOf(result), {__VA_ARGS__}))

#define ASSERT_OK_AND_ASSIGN(target, ...) \
  SCULL_INTERNAL_ASSERT_ASSIGN(SCULL_INTERNAL_JOIN(scull_result_, __LINE__), target, __VA_ARGS__)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define SCULL_INTERNAL_ASSERT_ASSIGN(result, target, ...) \
  auto result = (__VA_ARGS__);                            \
  ASSERT_OK(result);                                      \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
