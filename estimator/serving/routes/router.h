// The Router takes each request that the listener has read to its route.
#pragma once

#include <map>

#include "scull/estimator/serving/http/access.h"
#include "scull/estimator/serving/routes/call.h"

namespace scull::serving {

class Router final : public HttpHandler {
 public:
  // Both must outlive it.
  Router(const Models& models, const ServerOptions& options);

  std::optional<HttpResponse> Screen(const HttpRequest& head) override;
  void Handle(HttpRequest request, std::unique_ptr<Reply> reply) override;
  void Finish(const HttpRequest& head, HttpResponse& response) override;

 private:
  const Models& models_;
  const ServerOptions& options_;
  std::map<int, int64_t> responses_;  // By status.
  // They parse bodies, split texts into tokens and decode images. A request that may take long goes
  // to the second, so that it holds up no small one.
  WorkQueue workers_, slow_workers_;
};

}  // namespace scull::serving
