#include "scull/estimator/serving/http/message.h"

#include <algorithm>

#include "nlohmann/json.hpp"

namespace scull::serving {
namespace {

HttpStatus HttpStatusOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kDataLoss:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kUnimplemented:
      return kBadRequest;
    case absl::StatusCode::kNotFound:
      return kNotFound;
    case absl::StatusCode::kResourceExhausted:
      return kTooLarge;
    case absl::StatusCode::kUnavailable:
      return kUnavailable;
    case absl::StatusCode::kCancelled:
      return kClientLeft;
    default:
      return kInternalError;
  }
}

}  // namespace

std::string_view HttpRequest::Header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

std::string JsonString(std::string_view text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_plain)) return Text('"', text, '"');
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

HttpResponse ErrorResponse(std::string_view path, HttpStatus status, std::string_view message) {
  constexpr size_t kLongestMessage = 2000;  // One may quote a long piece of the request.
  std::string error = JsonString(message.substr(0, kLongestMessage));
  if (path.starts_with("/v1/") && !path.ends_with(":predict")) {
    const char* type = status >= kInternalError ? "server_error" : "invalid_request_error";
    error = Text(R"({"message":)", error, R"(,"type":")", type, R"(","param":null,"code":null})");
  }
  HttpResponse response{status, Text(R"({"error":)", error, "}")};
  if (status == kUnavailable) response.headers.emplace_back("Retry-After", "1");
  if (status == kUnauthorized) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

HttpResponse ErrorResponse(std::string_view path, const absl::Status& error) {
  return ErrorResponse(path, HttpStatusOf(error.code()), Text(error.message()));
}

}  // namespace scull::serving
