// A Connection talks to one client: it reads a request, hands it on, writes the answer, and then
// reads the next. All of its methods run on the listener's thread.
#pragma once

#include <array>
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "scull/estimator/serving/budget.h"
#include "scull/estimator/serving/http/wire.h"
#include "scull/estimator/serving/options.h"

namespace scull::serving {

class Connection;

// What the connections of one listener have in common.
struct Connections {
  boost::asio::io_context& thread;
  ServerLimits limits;
  // For the bodies of requests and of responses.
  Budget memory;
  HttpHandler* handler = nullptr;
  std::set<std::shared_ptr<Connection>> open;
  bool is_finishing = false;
  std::chrono::steady_clock::time_point finishing_since;
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Clock = std::chrono::steady_clock;

  Connection(boost::asio::ip::tcp::socket socket, Connections& all)
      : socket_(std::move(socket)), all_(all) {}

  void Start() { AwaitRequest(); }
  // Tells the client that the server is full.
  void TurnAway();
  // Ends a client that is too slow or has left. The listener calls this often, which costs less
  // than a timer for each read and write.
  void Patrol(Clock::time_point now);
  void Close();

  // Since when it has waited for the client's next request; no value if it is being answered.
  std::optional<Clock::time_point> waiting_since() const;

 private:
  class ReplyToClient;
  // In kDraining, the last response has been sent. What the client still sends is then read and
  // dropped, since closing at once could destroy the response on its way.
  enum class Phase : uint8_t { kIdle, kReading, kAnswering, kDraining, kClosed };

  void AwaitRequest();
  void Receive();
  void OnReceived(size_t bytes);
  void Parse();
  void OnHead();
  void HandOver();
  // Answers a request that has not been read to its end, and so ends the connection.
  void Refuse(HttpResponse response);

  void Send(HttpResponse response);
  void StartStream(HttpResponse response);
  void Stream(std::string_view piece);
  void EndStream();
  // Gives the head of the response.
  std::string Begin(HttpResponse& response, Framing framing);
  void Write(std::string_view bytes);
  void Flush();
  void OnAnswered();
  void AllowSeconds(double seconds);

  boost::asio::ip::tcp::socket socket_;
  Connections& all_;
  Phase phase_ = Phase::kIdle;
  Clock::time_point since_, deadline_, write_began_;

  std::array<char, size_t{32} << 10> received_;
  bool is_receiving_ = false;
  std::string unread_;
  std::optional<RequestReader> reader_;
  int64_t request_bytes_ = 0;
  Budget::Share request_memory_;
  // The request that is being answered, without its body.
  HttpRequest head_;
  bool keeps_alive_ = false, is_http_1_0_ = false;

  // One write is under way at a time, and what comes meanwhile waits.
  std::string being_written_, to_write_;
  Budget::Share response_memory_;
  bool has_whole_answer_ = false;
  std::shared_ptr<std::atomic<bool>> is_abandoned_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace scull::serving
