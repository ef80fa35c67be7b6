// Reads the JSON of a request within limits, and writes that of a response.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nlohmann/json.hpp"
#include "scull/estimator/serving/http/message.h"
#include "scull/framework/tensor.h"

namespace scull::serving {

using Json = nlohmann::json;

// Refuses JSON that nests so deeply, or has so many values, that parsing it would take far more
// memory than its text does.
absl::Status CheckJsonSize(std::string_view text);
// Applies that check. The text must be an object.
absl::StatusOr<Json> ParseObject(std::string_view text);

// Takes the members of a JSON object one by one. A member that is null counts as absent. The first
// fault is kept, so that the caller checks only once.
class Members {
 public:
  // `place` starts each message, unless it is empty.
  explicit Members(const Json& object, std::string place = "");

  // Null if it is absent.
  const Json* Any(const std::string& key);
  std::optional<std::string> String(const std::string& key);
  std::optional<int64_t> Integer(const std::string& key);
  std::optional<double> Number(const std::string& key);
  std::optional<bool> Flag(const std::string& key);
  // These two give an empty one if it is absent.
  const Json& List(const std::string& key);
  const Json& Object(const std::string& key);
  // Refuses the member unless it is absent or has one of the values that ask for nothing.
  void RefuseUnless(const std::string& key, const std::vector<Json>& harmless = {});

  const absl::Status& status() const { return status_; }
  // Also refuses any member that has not been asked for, since it might have changed the answer.
  absl::Status Finish() const;

 private:
  const Json* Checked(const std::string& key, bool (Json::*is_right)() const noexcept,
                      const char* expected);
  absl::Status Fault(const std::string& message) const;

  const Json& object_;
  const std::string place_;
  std::vector<std::string> asked_;
  absl::Status status_;
};

std::string Dump(const Json& value);
inline HttpResponse JsonResponse(const Json& value) { return {.body = Dump(value)}; }
// Elements [begin, end) as a list, each with the fewest digits that give it back. JSON has no NaN
// and no infinity, so those are null.
std::string JsonElements(const Tensor& tensor, int64_t begin, int64_t end);
// A member "warnings", with a comma before it; or nothing if there are no notes.
std::string WarningsMember(const std::vector<std::string>& notes);

}  // namespace scull::serving
