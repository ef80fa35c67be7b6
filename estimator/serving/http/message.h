// The requests and responses of HTTP as plain data, and the two interfaces by which the code that
// talks to clients meets the code that answers them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "scull/framework/status.h"

namespace scull::serving {

enum HttpStatus : int {  // NOLINT(performance-enum-size)
  kOk = 200,
  kNoContent = 204,
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kMethodNotAllowed = 405,
  kRequestTimeout = 408,
  kTooLarge = 413,
  kUnsupportedMedia = 415,
  kHeadersTooLarge = 431,
  kClientLeft = 499,  // It is only counted, since nobody is there to get it.
  kInternalError = 500,
  kUnavailable = 503,
};

struct HttpRequest {
  // Empty if there is no such header. `name` is in lower case.
  std::string_view Header(std::string_view name) const;

  std::string method;
  std::string path;  // Without its query.
  // By their names in lower case. The values of a repeated header are joined by commas.
  std::map<std::string, std::string, std::less<>> headers;
  std::string body;
};

struct HttpResponse {
  HttpStatus status = kOk;
  std::string body;
  std::string content_type = "application/json";
  // No value may come from a request unchecked, since they are written as they are.
  std::vector<std::pair<std::string, std::string>> headers;
};

// The way back to one request's client. Call either Send, or else StartStream, Stream and
// EndStream. If it is destroyed before that is done, the client gets an error. For one thread at a
// time.
class Reply {
 public:
  virtual ~Reply() = default;
  virtual void Send(HttpResponse response) = 0;
  // The response's body is the first piece.
  virtual void StartStream(HttpResponse response) = 0;
  virtual void Stream(std::string piece) = 0;
  virtual void EndStream() = 0;
  // Whether the client has gone, so that no more work should be done for it.
  virtual bool is_abandoned() const = 0;
};

// All are called on the thread that talks to the clients, so they must return quickly.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;
  // Sees a request before its body is read. If it gives a response, that is the answer.
  virtual std::optional<HttpResponse> Screen(const HttpRequest& head) = 0;
  virtual void Handle(HttpRequest request, std::unique_ptr<Reply> reply) = 0;
  // Sees each response before it is sent, whoever made it. `head` lacks the body, and is empty if
  // the request could not be read.
  virtual void Finish(const HttpRequest& head, HttpResponse& response) = 0;
};

// `text` as a JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

// An error in the form that the clients of this path expect.
HttpResponse ErrorResponse(std::string_view path, HttpStatus status, std::string_view message);
HttpResponse ErrorResponse(std::string_view path, const absl::Status& error);

}  // namespace scull::serving
