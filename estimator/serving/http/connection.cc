#include "scull/estimator/serving/http/connection.h"

#include <poll.h>

#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>

#include "absl/strings/match.h"

namespace scull::serving {
namespace {

using boost::system::error_code;

// A client that sends or reads more slowly than this, on average, is dropped.
constexpr double kSlowestBytesPerSecond = 16 << 10;

double SecondsSince(Connection::Clock::time_point start) {
  return std::chrono::duration<double>(Connection::Clock::now() - start).count();
}

Connection::Clock::duration Lasting(double seconds) {
  return std::chrono::duration_cast<Connection::Clock::duration>(
      std::chrono::duration<double>(seconds));
}

}  // namespace

// Passes each call to the listener's thread. It holds the request's share of the memory, since the
// request lives as long as its reply does, even if the client has gone.
class Connection::ReplyToClient final : public Reply {
 public:
  explicit ReplyToClient(Connection& connection)
      : connection_(connection.weak_from_this()),
        thread_(connection.all_.thread),
        is_abandoned_(connection.is_abandoned_),
        memory_(std::move(connection.request_memory_)) {}

  ~ReplyToClient() override {
    if (is_done_) return;
    Pass([is_streaming = is_streaming_](Connection& connection) {
      if (is_streaming) return connection.Close();
      connection.Send(ErrorResponse(connection.head_.path, kInternalError,
                                    "the request failed, probably for lack of memory"));
    });
  }

  void Send(HttpResponse response) override {
    Pass([response = std::move(response)](Connection& connection) mutable {
      connection.Send(std::move(response));
    });
    is_done_ = true;
  }
  void StartStream(HttpResponse response) override {
    Pass([response = std::move(response)](Connection& connection) mutable {
      connection.StartStream(std::move(response));
    });
    is_streaming_ = true;
  }
  void Stream(std::string piece) override {
    Pass([piece = std::move(piece)](Connection& connection) { connection.Stream(piece); });
  }
  void EndStream() override {
    Pass([](Connection& connection) { connection.EndStream(); });
    is_done_ = true;
  }
  bool is_abandoned() const override { return *is_abandoned_; }

 private:
  void Pass(std::function<void(Connection&)> call) {
    boost::asio::post(thread_, [weak = connection_, call = std::move(call)] {
      const std::shared_ptr<Connection> connection = weak.lock();
      if (connection != nullptr && connection->phase_ == Phase::kAnswering) call(*connection);
    });
  }

  const std::weak_ptr<Connection> connection_;
  boost::asio::io_context& thread_;
  const std::shared_ptr<const std::atomic<bool>> is_abandoned_;
  const Budget::Share memory_;
  bool is_streaming_ = false, is_done_ = false;
};

void Connection::AwaitRequest() {
  phase_ = Phase::kIdle;
  since_ = Clock::now();
  AllowSeconds(all_.limits.idle_seconds);
  head_ = {};
  request_bytes_ = 0;
  if (unread_.empty()) return Receive();
  OnReceived(0);  // The client did not wait for the last answer.
}

void Connection::Receive() {
  if (std::exchange(is_receiving_, true)) return;
  socket_.async_read_some(boost::asio::buffer(received_),
                          [self = shared_from_this()](error_code error, size_t bytes) {
                            self->is_receiving_ = false;
                            if (self->phase_ == Phase::kClosed || self->phase_ == Phase::kAnswering)
                              return;
                            if (error) return self->Close();
                            self->OnReceived(bytes);
                          });
}

void Connection::OnReceived(size_t bytes) {
  if (phase_ == Phase::kDraining) return Receive();
  unread_.append(received_.data(), bytes);
  if (phase_ == Phase::kIdle && unread_.find_first_not_of("\r\n") == std::string::npos) {
    unread_.clear();  // Empty lines do not start a request.
    return Receive();
  }
  if (phase_ == Phase::kIdle) {
    phase_ = Phase::kReading;
    since_ = Clock::now();
    AllowSeconds(all_.limits.patience_seconds);
    reader_.emplace(all_.limits.body_bytes);
  }
  request_bytes_ += static_cast<int64_t>(bytes);
  if (reader_->stage() == RequestReader::Stage::kBody) {
    const double ahead =
        static_cast<double>(request_bytes_) / kSlowestBytesPerSecond - SecondsSince(since_);
    AllowSeconds(all_.limits.patience_seconds + std::min(ahead, 0.0));
    if (!all_.memory.Take(static_cast<int64_t>(bytes), request_memory_))
      return Refuse(
          ErrorResponse(head_.path, kUnavailable, "the server holds too many large requests"));
  }
  Parse();
}

void Connection::Parse() {
  const bool had_head = reader_->stage() != RequestReader::Stage::kHead;
  std::optional<HttpResponse> refusal = reader_->Read(unread_);
  const bool head_has_come = !had_head && reader_->stage() != RequestReader::Stage::kHead;
  if (head_has_come) head_ = reader_->request();
  if (refusal) return Refuse(*std::move(refusal));
  if (head_has_come) return OnHead();
  if (reader_->stage() == RequestReader::Stage::kDone) return HandOver();
  Receive();
}

void Connection::OnHead() {
  keeps_alive_ = reader_->wants_to_keep_alive();
  is_http_1_0_ = reader_->is_http_1_0();
  if (std::optional<HttpResponse> answer = all_.handler->Screen(head_)) {
    if (reader_->has_body()) return Refuse(*std::move(answer));
    phase_ = Phase::kAnswering;
    return Send(*std::move(answer));
  }
  if (!is_http_1_0_ && absl::EqualsIgnoreCase(Text(head_.Header("expect")), "100-continue"))
    Write("HTTP/1.1 100 Continue\r\n\r\n");
  AllowSeconds(all_.limits.patience_seconds);
  Parse();
}

void Connection::HandOver() {
  phase_ = Phase::kAnswering;
  deadline_ = Clock::time_point::max();
  HttpRequest request = std::move(reader_->request());
  reader_.reset();
  all_.handler->Handle(std::move(request), std::make_unique<ReplyToClient>(*this));
}

void Connection::TurnAway() {
  Refuse(ErrorResponse("", kUnavailable,
                       Text("the server is answering ", all_.limits.connections,
                            " connections, which is its limit")));
}

void Connection::Refuse(HttpResponse response) {
  phase_ = Phase::kAnswering;
  keeps_alive_ = false;
  reader_.reset();
  request_memory_ = {};
  Send(std::move(response));
}

std::string Connection::Begin(HttpResponse& response, Framing framing) {
  all_.handler->Finish(head_, response);
  keeps_alive_ = keeps_alive_ && !all_.is_finishing && framing != Framing::kEndOfConnection;
  return FormatHead(response, framing, keeps_alive_);
}

void Connection::Send(HttpResponse response) {
  std::string bytes = Begin(response, Framing::kLength);
  if (head_.method != "HEAD") bytes += response.body;
  has_whole_answer_ = true;
  Write(bytes);
}

void Connection::StartStream(HttpResponse response) {
  Write(Begin(response, is_http_1_0_ ? Framing::kEndOfConnection : Framing::kChunks));
  Stream(response.body);
}

void Connection::Stream(std::string_view piece) {
  if (!piece.empty()) Write(is_http_1_0_ ? Text(piece) : FormatChunk(piece));
}

void Connection::EndStream() {
  has_whole_answer_ = true;
  Write(is_http_1_0_ ? "" : FormatChunk(""));
}

void Connection::Write(std::string_view bytes) {
  // The work is done, so the response is sent even if it passes the budget. New requests then wait.
  all_.memory.Take(std::ssize(bytes), response_memory_);
  to_write_ += bytes;
  if (being_written_.empty()) Flush();
}

void Connection::Flush() {
  if (to_write_.empty()) {
    response_memory_ = {};
    if (phase_ == Phase::kAnswering) deadline_ = Clock::time_point::max();
    if (has_whole_answer_) OnAnswered();
    return;
  }
  being_written_.swap(to_write_);
  write_began_ = Clock::now();
  if (phase_ == Phase::kAnswering)
    AllowSeconds(all_.limits.idle_seconds +
                 static_cast<double>(being_written_.size()) / kSlowestBytesPerSecond);
  boost::asio::async_write(
      socket_, boost::asio::buffer(being_written_),
      [self = shared_from_this()](error_code error, size_t) {
        std::string().swap(self->being_written_);  // Clearing it would keep its memory.
        if (error || self->phase_ == Phase::kClosed) return self->Close();
        self->Flush();
      });
}

void Connection::OnAnswered() {
  has_whole_answer_ = false;
  if (keeps_alive_) return AwaitRequest();
  constexpr double kSecondsToDrain = 2;
  phase_ = Phase::kDraining;
  since_ = Clock::now();
  AllowSeconds(std::min(kSecondsToDrain, all_.limits.patience_seconds));
  error_code ignored;
  socket_.shutdown(boost::asio::ip::tcp::socket::shutdown_send, ignored);
  Receive();
}

void Connection::Patrol(Clock::time_point now) {
  // As the server ends, it waits for its own work, but not long for a client's sending or reading.
  if (all_.is_finishing && deadline_ != Clock::time_point::max())
    deadline_ = std::min(deadline_, std::max(all_.finishing_since, write_began_) +
                                        Lasting(all_.limits.patience_seconds));
  if (phase_ == Phase::kReading && now > deadline_)
    return Refuse(ErrorResponse(head_.path, kRequestTimeout, "the request arrived too slowly"));
  if (now > deadline_) return Close();
  const bool is_unwanted = phase_ == Phase::kIdle && all_.is_finishing;
  if (phase_ != Phase::kAnswering && !is_unwanted) return;
  pollfd state{socket_.native_handle(), POLLIN | POLLRDHUP, 0};
  poll(&state, 1, 0);
  const bool has_left = (state.revents & (POLLRDHUP | POLLHUP | POLLERR)) != 0;
  const bool has_sent_more = (state.revents & POLLIN) != 0;
  if (is_unwanted ? !has_sent_more : has_left && !has_whole_answer_) Close();
}

void Connection::Close() {
  phase_ = Phase::kClosed;
  *is_abandoned_ = true;
  error_code ignored;
  socket_.close(ignored);
  all_.open.erase(shared_from_this());
}

std::optional<Connection::Clock::time_point> Connection::waiting_since() const {
  return phase_ == Phase::kAnswering ? std::nullopt : std::optional(since_);
}

void Connection::AllowSeconds(double seconds) { deadline_ = Clock::now() + Lasting(seconds); }

}  // namespace scull::serving
