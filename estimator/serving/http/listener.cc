#include "scull/estimator/serving/http/listener.h"

#include <sys/resource.h>

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "scull/estimator/serving/http/connection.h"

namespace scull::serving {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr auto kPatrolInterval = std::chrono::milliseconds(50);
// All bodies together may be this many times the largest that one may be.
constexpr int64_t kLargestBodiesHeld = 8;
constexpr int64_t kLeastBytesHeld = int64_t{64} << 20;

// Some of the files that the process may open are kept for loading models.
ServerLimits WithinOpenFiles(ServerLimits limits) {
  constexpr rlim_t kKeptFiles = 64;
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur > kKeptFiles)
    limits.connections =
        static_cast<int64_t>(std::min<rlim_t>(limits.connections, files.rlim_cur - kKeptFiles));
  return limits;
}

class AsioListener final : public Listener {
 public:
  explicit AsioListener(const ServerLimits& limits)
      : connections_{context_, WithinOpenFiles(limits),
                     Budget(std::max(kLeastBytesHeld, kLargestBodiesHeld * limits.body_bytes))} {}

  error_code Open(const tcp::endpoint& wanted) {
    error_code error;
    acceptor_.open(wanted.protocol(), error);
    if (!error) acceptor_.set_option(tcp::acceptor::reuse_address(true), error);
    if (!error) acceptor_.bind(wanted, error);
    if (!error) endpoint_ = acceptor_.local_endpoint(error);
    return error;
  }

  absl::Status Start(HttpHandler& handler) override {
    error_code error;
    acceptor_.listen(tcp::acceptor::max_listen_connections, error);
    if (error)
      return absl::UnavailableError(Text("cannot listen at ", url(), ": ", error.message()));
    connections_.handler = &handler;
    PatrolSoon();
    Accept();
    thread_ = std::thread([this] { Run(); });
    return {};
  }

  void Finish() override {
    if (!thread_.joinable()) return;
    asio::post(context_, [this] {
      connections_.is_finishing = true;
      connections_.finishing_since = Connection::Clock::now();
      error_code ignored;
      acceptor_.close(ignored);
    });
    thread_.join();
  }

  Poster poster() override {
    return [this](Task task) { asio::post(context_, std::move(task)); };
  }
  bool is_loopback() const override { return endpoint_.address().is_loopback(); }
  int port() const override { return endpoint_.port(); }
  std::string url() const override {
    const std::string address = endpoint_.address().to_string();
    return Text("http://", endpoint_.address().is_v6() ? "[" + address + "]" : address, ":",
                port());
  }

 private:
  // Returns when nothing is left to wait for.
  void Run() {
    while (!context_.stopped()) {
      try {
        context_.run();
      } catch (const std::exception&) {
        // Memory ran out for one request. Its client gets an error or times out, and others go on.
      }
    }
  }

  void Accept() {
    if (connections_.is_finishing || std::exchange(is_accepting_, true)) return;
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      is_accepting_ = false;
      if (error) return;  // If the process is out of files, the next patrol tries again.
      socket.set_option(tcp::no_delay(true), error);
      const bool has_room = MakeRoom();
      const auto connection = std::make_shared<Connection>(std::move(socket), connections_);
      connections_.open.insert(connection);
      has_room ? connection->Start() : connection->TurnAway();
      Accept();
    });
  }

  // At the limit, the client that has kept the server waiting longest gives way. Clients that send
  // nothing therefore cannot shut others out.
  bool MakeRoom() {
    if (std::ssize(connections_.open) < connections_.limits.connections) return true;
    std::shared_ptr<Connection> slowest;
    for (const std::shared_ptr<Connection>& connection : connections_.open) {
      const auto since = connection->waiting_since();
      if (since && (slowest == nullptr || since < slowest->waiting_since())) slowest = connection;
    }
    if (slowest != nullptr) slowest->Close();
    return std::ssize(connections_.open) < connections_.limits.connections;
  }

  void PatrolSoon() {
    timer_.expires_after(kPatrolInterval);
    timer_.async_wait([this](error_code) {
      if (connections_.is_finishing && connections_.open.empty()) return;
      PatrolSoon();
      const std::vector open(connections_.open.begin(), connections_.open.end());
      for (const std::shared_ptr<Connection>& connection : open)
        connection->Patrol(Connection::Clock::now());
      Accept();
    });
  }

  asio::io_context context_{/*concurrency_hint=*/1};
  tcp::acceptor acceptor_{context_};
  asio::steady_timer timer_{context_};
  tcp::endpoint endpoint_;
  Connections connections_;
  bool is_accepting_ = false;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(const std::string& host, int port,
                                                         const ServerLimits& limits) {
  error_code error;
  const asio::ip::address address =
      asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, error);
  if (error)
    return InvalidArgument("the host '", host,
                           "' is not an IP address, such as 127.0.0.1, or 0.0.0.0 for all");
  auto listener = std::make_unique<AsioListener>(limits);
  error = listener->Open({address, static_cast<uint16_t>(port)});
  if (!error) return listener;
  return absl::UnavailableError(
      Text("cannot listen on port ", port, " of ", host, ": ", error.message()));
}

}  // namespace scull::serving
