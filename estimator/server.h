// A Server answers HTTP requests with models. docs/reference/serving.md has its routes.
//
// One thread does all the talking to clients (serving/http/). It hands each whole request to its
// route (serving/routes/), which parses it on a worker thread and queues it for the model
// (serving/models/). Each model has a thread that runs what has gathered in its queue as one batch.
// A request that takes less time than those hand-overs stays on the first thread.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "scull/estimator/serving/options.h"

namespace scull {

class Server {
 public:
  // Loads and warms the models, and then serves on threads of its own.
  static absl::StatusOr<Server> Start(const std::vector<ModelToServe>& models,
                                      const ServerOptions& options = {});
  Server(Server&&) noexcept;
  Server& operator=(Server&&) noexcept;
  // Takes no more requests, and returns when the open ones have been answered.
  ~Server();

  int port() const;
  // Such as "http://127.0.0.1:8000".
  std::string url() const;

 private:
  struct Impl;
  explicit Server(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace scull
