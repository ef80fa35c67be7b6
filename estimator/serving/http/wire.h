// Turns the bytes that a client sends into requests, and responses into the bytes that it gets. It
// needs no socket, and Boost.Beast does the parsing.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "scull/estimator/serving/http/message.h"

namespace scull::serving {

inline constexpr size_t kMostHeaderBytes = size_t{16} << 10;

// Reads one request.
class RequestReader {
 public:
  enum class Stage : uint8_t { kHead, kBody, kDone };

  explicit RequestReader(int64_t most_body_bytes);
  ~RequestReader();

  // Takes what it can from the front of `unread`. It pauses once at the end of the head, in kBody
  // even if there is no body. If it gives a refusal, nothing more can be read from this client.
  std::optional<HttpResponse> Read(std::string& unread);

  Stage stage() const { return stage_; }
  // From kBody on, these four tell of the request. Its body is there in kDone.
  HttpRequest& request() { return request_; }
  bool has_body() const;
  bool wants_to_keep_alive() const;
  // HTTP/1.0 has neither chunks nor "100 Continue".
  bool is_http_1_0() const;

 private:
  struct Parser;
  std::optional<HttpResponse> TakeHead();
  HttpResponse BodyTooLarge() const;

  const int64_t most_body_bytes_;
  std::unique_ptr<Parser> parser_;
  HttpRequest request_;
  Stage stage_ = Stage::kHead;
};

// How a client is to know where a response's body ends.
enum class Framing : uint8_t { kLength, kChunks, kEndOfConnection };

std::string FormatHead(const HttpResponse& response, Framing framing, bool keeps_alive);
// An empty piece gives the chunk that ends the body.
std::string FormatChunk(std::string_view piece);

}  // namespace scull::serving
