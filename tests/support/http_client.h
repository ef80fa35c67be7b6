// A client of a server on loopback. It shares no code with the server, and sends bytes as they are
// given, so that a test can also send bad ones.
#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <map>
#include <string>
#include <thread>

#include "absl/strings/ascii.h"
#include "nlohmann/json.hpp"
#include "scull/tests/support/matchers.h"

namespace scull {

struct Received {
  nlohmann::json json() const { return nlohmann::json::parse(body); }

  int status = 0;  // It stays 0 if the server closed the connection instead.
  std::map<std::string, std::string> headers;  // Their names are in lower case.
  std::string body;
};

class HttpClient {
 public:
  explicit HttpClient(int port) {
    const timeval patience{.tv_sec = 120};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    is_connected =
        connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  }
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient() { close(socket_); }

  // Each line of `headers` ends in CRLF.
  static std::string Request(const std::string& path, const std::string& body,
                             const std::string& headers = "") {
    return Text("POST ", path, " HTTP/1.1\r\n", headers, "Content-Length: ", body.size(),
                "\r\n\r\n", body);
  }
  Received Post(const std::string& path, const std::string& body, const std::string& headers = "") {
    return Exchange(Request(path, body, headers));
  }
  Received Get(const std::string& path, const std::string& headers = "") {
    return Exchange(Text("GET ", path, " HTTP/1.1\r\n", headers, "\r\n"));
  }
  Received Exchange(const std::string& bytes) {
    Send(bytes);
    return Receive();
  }

  void Send(const std::string& bytes) const {
    send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  Received ReceiveHead() {
    Received received;
    const std::string first = Line();
    if (!first.empty()) received.status = std::stoi(first.substr(first.find(' ')));
    for (std::string line = Line(); !line.empty(); line = Line())
      received.headers[absl::AsciiStrToLower(line.substr(0, line.find(':')))] =
          line.substr(line.find(':') + 2);
    return received;
  }

  Received Receive() {
    Received received = ReceiveHead();
    if (received.headers.contains("content-length"))
      received.body = Bytes(std::stoul(received.headers["content-length"]));
    if (!received.headers.contains("transfer-encoding")) return received;
    for (size_t size = 1; size > 0; Line()) {
      size = std::stoul(Line(), nullptr, 16);
      received.body += Bytes(size);
    }
    return received;
  }

  // Fewer if the connection ends first.
  std::string Bytes(size_t count) {
    while (unread_.size() < count && ReadMore()) {
    }
    const std::string bytes = unread_.substr(0, count);
    unread_.erase(0, count);
    return bytes;
  }

  bool is_connected = false;

 private:
  bool ReadMore() {
    char piece[4096];
    const ssize_t size = recv(socket_, piece, sizeof piece, 0);
    EXPECT_FALSE(size < 0 && errno == EAGAIN)
        << "the server neither answered nor closed the connection";
    if (size > 0) unread_.append(piece, size);
    return size > 0;
  }

  std::string Line() {
    while (unread_.find("\r\n") == std::string::npos) {
      if (!ReadMore()) return "";
    }
    const std::string line = Bytes(unread_.find("\r\n"));
    Bytes(2);
    return line;
  }

  const int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::string unread_;
};

// Whether the response is an error of this status, whose message holds `cause`.
inline testing::AssertionResult IsRefusal(const Received& received, int status,
                                          const std::string& cause) {
  const nlohmann::json json = nlohmann::json::parse(received.body, nullptr, false);
  const nlohmann::json error =
      json.is_object() ? json.value("error", nlohmann::json("")) : nlohmann::json("");
  const std::string message = error.is_object() ? error.at("message") : error;
  if (received.status == status && message.find(cause) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it is " << received.status << " " << received.body;
}

// Waits for what another thread or process is to bring about.
inline bool Eventually(const std::function<bool()>& holds) {
  for (int tries = 0; tries < 60'000; ++tries) {
    if (holds()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return false;
}

}  // namespace scull
