// Decides who may use the server.
//
// Listening on loopback does not keep out a web page, since the user's own browser can be made to
// send a request there. A browser says which page asks, in the header Origin. A page can also point
// its own name at 127.0.0.1 and so become of the same origin, which shows in the header Host.
#pragma once

#include <optional>
#include <string>

#include "scull/estimator/serving/http/message.h"
#include "scull/estimator/serving/options.h"

namespace scull::serving {

// Refuses options that are malformed, or that leave the server open to others without saying so.
absl::Status CheckAccessOptions(const AccessOptions& options, const std::string& host,
                                bool is_loopback);

// The answer for a request that may go no further: a refusal, or the reply to a browser that asks
// ahead whether its page may call.
std::optional<HttpResponse> ScreenAccess(const AccessOptions& options, const HttpRequest& head);

// Lets an allowed page read the response.
void AllowOrigin(const AccessOptions& options, const HttpRequest& head, HttpResponse& response);

}  // namespace scull::serving
