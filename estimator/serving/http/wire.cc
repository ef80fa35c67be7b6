#include "scull/estimator/serving/http/wire.h"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace scull::serving {
namespace {

namespace http = boost::beast::http;

std::string Copy(boost::beast::string_view text) { return {text.data(), text.size()}; }

}  // namespace

struct RequestReader::Parser : http::request_parser<http::string_body> {};

RequestReader::RequestReader(int64_t most_body_bytes)
    : most_body_bytes_(most_body_bytes), parser_(std::make_unique<Parser>()) {
  parser_->header_limit(kMostHeaderBytes);
  // The body is checked here, where the refusal can be in the form that its route has.
  parser_->body_limit(std::numeric_limits<uint64_t>::max());
}

RequestReader::~RequestReader() = default;

std::optional<HttpResponse> RequestReader::Read(std::string& unread) {
  boost::beast::error_code error;
  // Some clients send an empty line after a body, which is to be ignored.
  if (!parser_->got_some()) unread.erase(0, unread.find_first_not_of("\r\n"));
  size_t taken = 0;
  const auto is_at_pause = [&] {
    return stage_ == Stage::kHead ? parser_->is_header_done() : parser_->is_done();
  };
  while (!error && taken < unread.size() && !is_at_pause())
    taken += parser_->put(boost::asio::const_buffer(&unread[taken], unread.size() - taken), error);
  unread.erase(0, taken);

  // Beast has no limit of its own on the line that starts a chunk, nor on the trailers.
  const bool is_endless = error == http::error::need_more && unread.size() > kMostHeaderBytes;
  if (error == http::error::header_limit || is_endless)
    return ErrorResponse(request_.path, kHeadersTooLarge,
                         Text("the headers are over ", kMostHeaderBytes, " bytes"));
  if (error && error != http::error::need_more)
    return ErrorResponse(request_.path, kBadRequest,
                         Text("this is not HTTP/1.1: ", error.message()));
  if (std::ssize(parser_->get().body()) > most_body_bytes_) return BodyTooLarge();
  if (!is_at_pause()) return std::nullopt;
  if (stage_ == Stage::kHead) return TakeHead();
  request_.body = std::move(parser_->get().body());
  stage_ = Stage::kDone;
  return std::nullopt;
}

std::optional<HttpResponse> RequestReader::TakeHead() {
  const auto& message = parser_->get();
  request_.method = Copy(message.method_string());
  request_.path = Copy(message.target().substr(0, message.target().find('?')));
  // No name needs escaping, but some clients escape the colon before "predict".
  absl::StrReplaceAll({{"%3A", ":"}, {"%3a", ":"}}, &request_.path);
  for (const auto& field : message) {
    const auto [entry, is_new] =
        request_.headers.try_emplace(absl::AsciiStrToLower(Copy(field.name_string())));
    entry->second += Text(is_new ? "" : ", ", Copy(field.value()));
  }
  stage_ = Stage::kBody;
  // A proxy might find the end of such a body elsewhere than Beast does.
  if (request_.headers.contains("transfer-encoding") &&
      (absl::AsciiStrToLower(Text(request_.Header("transfer-encoding"))) != "chunked" ||
       request_.headers.contains("content-length") || is_http_1_0())) {
    return ErrorResponse(request_.path, kBadRequest,
                         "Transfer-Encoding may only be 'chunked', with no Content-Length");
  }
  if (parser_->content_length().value_or(0) > static_cast<uint64_t>(most_body_bytes_))
    return BodyTooLarge();
  return std::nullopt;
}

HttpResponse RequestReader::BodyTooLarge() const {
  return ErrorResponse(request_.path, kTooLarge,
                       Text("the body is over the server's limit of ", most_body_bytes_, " bytes"));
}

bool RequestReader::has_body() const {
  return parser_->chunked() || parser_->content_length().value_or(0) > 0;
}
bool RequestReader::wants_to_keep_alive() const { return parser_->keep_alive(); }
bool RequestReader::is_http_1_0() const { return parser_->get().version() == 10; }

std::string FormatHead(const HttpResponse& response, Framing framing, bool keeps_alive) {
  const int status = response.status;
  std::string head =
      Text("HTTP/1.1 ", status, " ", Copy(http::obsolete_reason(http::int_to_status(status))),
           "\r\nConnection: ", keeps_alive ? "keep-alive" : "close", "\r\n");
  for (const auto& [name, value] : response.headers) head += Text(name, ": ", value, "\r\n");
  if (response.status == kNoContent) return head + "\r\n";
  // A response quotes the request, so a browser must not take it for a page.
  head += Text("Content-Type: ", response.content_type, "\r\nX-Content-Type-Options: nosniff\r\n");
  if (framing == Framing::kLength) head += Text("Content-Length: ", response.body.size(), "\r\n");
  if (framing == Framing::kChunks) head += "Transfer-Encoding: chunked\r\n";
  return head + "\r\n";
}

std::string FormatChunk(std::string_view piece) {
  return Text(absl::StrCat(absl::Hex(piece.size())), "\r\n", piece, "\r\n");
}

}  // namespace scull::serving
