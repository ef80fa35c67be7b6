// A Listener owns the server's port, and the one thread that talks to all clients.
#pragma once

#include <memory>
#include <string>

#include "scull/estimator/serving/http/message.h"
#include "scull/estimator/serving/options.h"
#include "scull/estimator/serving/work_queue.h"

namespace scull::serving {

class Listener {
 public:
  // Takes the address, but accepts no client yet.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(const std::string& host, int port,
                                                        const ServerLimits& limits);
  virtual ~Listener() = default;

  // `handler` must last until Finish has returned.
  virtual absl::Status Start(HttpHandler& handler) = 0;
  // Stops accepting, waits until each open request has been answered, and ends the thread. Every
  // Reply must be destroyed before the listener is.
  virtual void Finish() = 0;

  // Runs tasks on the listener's thread, after it has read from the clients that are ready.
  virtual Poster poster() = 0;
  virtual bool is_loopback() const = 0;
  virtual int port() const = 0;
  virtual std::string url() const = 0;
};

}  // namespace scull::serving
