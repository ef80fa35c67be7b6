// A small HTTP server on this machine's loopback address, which can misbehave on request.
#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "scull/framework/status.h"

namespace scull {

struct Request {
  // The value of a header, or "".
  std::string Header(std::string_view name) const {
    const std::string start = Text("\r\n", name, ": ");
    const size_t at = text.find(start);
    if (at == std::string::npos) return "";
    return text.substr(at + start.size(), text.find('\r', at + 2) - at - start.size());
  }
  bool IsFor(std::string_view piece) const { return target.find(piece) != std::string::npos; }

  std::string target;
  // All that the client sent.
  std::string text;
};

struct Reply {
  // With 0, the server hangs up without a word.
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  // The server promises the whole body, but sends only so much of it.
  size_t cut_after = std::string::npos;
  // It then keeps the connection open until the client gives up.
  bool stalls = false;
};

// It serves one connection at a time, and one request on each.
class LoopbackServer {
 public:
  explicit LoopbackServer(std::function<Reply(const Request&)> answer)
      : answer_(std::move(answer)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    EXPECT_EQ(bind(listener_, reinterpret_cast<sockaddr*>(&address), size), 0);
    EXPECT_EQ(listen(listener_, SOMAXCONN), 0);
    EXPECT_EQ(getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &size), 0);
    url_ = Text("http://127.0.0.1:", ntohs(address.sin_port));
    thread_ = std::thread([this] {
      for (int peer; (peer = accept(listener_, nullptr, nullptr)) >= 0; close(peer)) Serve(peer);
    });
  }
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer() {
    shutdown(listener_, SHUT_RDWR);
    thread_.join();
    close(listener_);
  }

  const std::string& url() const { return url_; }

  // The requests since the last call whose target holds `piece`. It forgets the others too.
  std::vector<Request> TakeRequests(std::string_view piece = "") {
    const std::lock_guard lock(mutex_);
    std::erase_if(requests_, [&](const Request& request) { return !request.IsFor(piece); });
    return std::exchange(requests_, {});
  }

 private:
  void Serve(int peer) {
    Request request;
    char buffer[4096];
    while (!request.text.ends_with("\r\n\r\n")) {
      const ssize_t count = recv(peer, buffer, sizeof(buffer), 0);
      if (count <= 0) return;
      request.text.append(buffer, count);
    }
    const size_t start = request.text.find(' ') + 1;
    request.target = request.text.substr(start, request.text.find(' ', start) - start);
    const Reply reply = Record(request);
    if (reply.status == 0) return;

    std::string text = Text("HTTP/1.1 ", reply.status, " Reply\r\nConnection: close\r\n",
                            "Content-Length: ", reply.body.size(), "\r\n");
    for (const auto& [name, value] : reply.headers) text += Text(name, ": ", value, "\r\n");
    text += Text("\r\n", std::string_view(reply.body).substr(0, reply.cut_after));
    send(peer, text.data(), text.size(), MSG_NOSIGNAL);
    if (reply.stalls) recv(peer, buffer, sizeof(buffer), 0);
  }

  Reply Record(const Request& request) {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
    return answer_(request);
  }

  const std::function<Reply(const Request&)> answer_;
  const int listener_;
  std::string url_;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

}  // namespace scull
