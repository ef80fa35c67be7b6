// HTTP requests, by way of libcurl. Only this module decides who is sent the token.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "scull/io/hub/hub.h"

namespace scull::hub {

struct HttpResponse {
  bool is_success() const { return status == 200 || status == 206; }

  int status = 0;
  // Who answered, such as "https://huggingface.co". Messages show this and never a whole address,
  // which may hold a password or a signature.
  std::string origin;
  bool was_sent_token = false;
  // The headers X-Error-Code, Link and Content-Range.
  std::string error_code;
  std::string link;
  std::string content_range;
};

// Takes each piece of a successful response's body. An error ends the request.
using BodySink = std::function<absl::Status(const HttpResponse&, std::string_view piece)>;

// Keeps connections open between requests. It is for one thread at a time.
class HttpSession {
 public:
  // Loads libcurl, and checks the endpoint and the token. `options` must outlive the session.
  static absl::StatusOr<HttpSession> Open(const HubOptions& options);

  // Asks for the bytes from `offset` on, and follows redirects. A response of any status is a
  // result. Unavailable means that the connection failed, and that another try may do better.
  absl::StatusOr<HttpResponse> Get(std::string url, uint64_t offset, const BodySink& sink);

  // The endpoint's.
  const std::string& origin() const { return origin_; }

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  HttpSession(const HubOptions& options, std::string origin, Handle handle);

  const HubOptions* options_;
  std::string origin_;
  Handle handle_;
};

}  // namespace scull::hub
