#include "scull/estimator/server.h"

#include <set>

#include "absl/strings/ascii.h"
#include "scull/estimator/serving/http/listener.h"
#include "scull/estimator/serving/models/follower.h"
#include "scull/estimator/serving/routes/router.h"

namespace scull {
namespace {

absl::Status CheckNames(const std::vector<ModelToServe>& models) {
  if (models.empty()) return InvalidArgument("there is no model to serve");
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  std::set<std::string> names;
  for (const auto& [name, path] : models) {
    if (name.empty() || name[0] == '.' || !std::ranges::all_of(name, is_allowed)) {
      return InvalidArgument(
          "'", name,
          "' cannot name a model; use letters, digits, '.', '_' and '-', with no '.' first");
    }
    if (!names.insert(name).second)
      return InvalidArgument("two models are named '", name, "'; give each a name, as NAME=", path);
  }
  return {};
}

absl::Status CheckRanges(const ServerOptions& options) {
  constexpr double kMost = 1e12, kMostSeconds = 1e6, kLeastSeconds = 1e-3, kMostPort = 65535;
  const auto check = [](const char* name, auto value, double least, double most) {
    const auto number = static_cast<double>(value);
    if (number >= least && number <= most) return absl::OkStatus();
    return InvalidArgument(name, " is ", value, ", expected ", least, " to ", most);
  };
  const ServerLimits& limits = options.limits;
  for (const absl::Status& status :
       {check("the port", options.port, 0, kMostPort),
        check("the limit on a body", limits.body_bytes, 1, kMost),
        check("the limit on rows", limits.rows, 1, kMost),
        check("the limit on tokens", limits.tokens, 1, kMost),
        check("the limit on the queue", limits.queue, 1, kMost),
        check("the limit on connections", limits.connections, 1, kMost),
        check("the idle time", limits.idle_seconds, kLeastSeconds, kMostSeconds),
        check("the patience", limits.patience_seconds, kLeastSeconds, kMostSeconds),
        check("the time to warm", options.warm_seconds, 0, kMostSeconds),
        check("the time between looks for an export", options.follow_seconds, 0, kMostSeconds)})
    SCULL_RETURN_IF_ERROR(status);
  return {};
}

}  // namespace

// The members end from last to first, so each one's threads have stopped before what they use goes.
struct Server::Impl {
  ~Impl() {
    if (listener != nullptr) listener->Finish();
  }

  ServerOptions options;
  std::unique_ptr<serving::Listener> listener;
  serving::Models models;
  std::unique_ptr<serving::Router> router;
  std::unique_ptr<serving::Follower> follower;
};

absl::StatusOr<Server> Server::Start(const std::vector<ModelToServe>& models,
                                     const ServerOptions& options) {
  SCULL_RETURN_IF_ERROR(CheckNames(models));
  SCULL_RETURN_IF_ERROR(CheckRanges(options));
  auto impl = std::make_unique<Impl>();
  impl->options = options;
  if (!options.log) impl->options.log = [](const std::string&) {};
  // The address is tried first, since a large model takes long to load.
  SCULL_ASSIGN_OR_RETURN(impl->listener,
                         serving::Listener::Bind(options.host, options.port, options.limits));
  SCULL_RETURN_IF_ERROR(
      serving::CheckAccessOptions(options.access, options.host, impl->listener->is_loopback()));
  for (const ModelToServe& model : models) {
    impl->models.push_back(
        std::make_unique<serving::ServedModel>(model, impl->options, impl->listener->poster()));
    SCULL_RETURN_IF_ERROR(impl->models.back()->LoadFirst());
  }
  impl->router = std::make_unique<serving::Router>(impl->models, impl->options);
  SCULL_RETURN_IF_ERROR(impl->listener->Start(*impl->router));
  if (options.follow_seconds > 0)
    impl->follower = std::make_unique<serving::Follower>(impl->models, options.follow_seconds);
  return Server(std::move(impl));
}

Server::Server(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Server::Server(Server&&) noexcept = default;
Server& Server::operator=(Server&&) noexcept = default;
Server::~Server() = default;

int Server::port() const { return impl_->listener->port(); }
std::string Server::url() const { return impl_->listener->url(); }

}  // namespace scull
