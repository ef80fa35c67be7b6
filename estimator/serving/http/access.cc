#include "scull/estimator/serving/http/access.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace scull::serving {
namespace {

bool IsListed(const std::vector<std::string>& list, std::string_view text) {
  return std::ranges::any_of(list, [&](const std::string& entry) {
    return absl::EqualsIgnoreCase(entry, {text.data(), text.size()});
  });
}

bool IsOneWord(std::string_view text) { return std::ranges::all_of(text, absl::ascii_isgraph); }

// Nobody else can point these names at this machine.
bool IsSafeHost(const AccessOptions& options, std::string_view header) {
  in6_addr address{};
  if (header.starts_with('['))
    return inet_pton(AF_INET6, Text(header.substr(1, header.find(']') - 1)).c_str(), &address) == 1;
  const std::string name(header.substr(0, header.find(':')));
  return header.empty() || inet_pton(AF_INET, name.c_str(), &address) == 1 ||
         absl::EqualsIgnoreCase(name, "localhost") || IsListed(options.host_names, name);
}

// The time that this takes says nothing of where a guess is wrong.
bool IsSameSecret(std::string_view guess, std::string_view secret) {
  volatile unsigned difference = guess.size() == secret.size() ? 0 : 1;
  for (size_t i = 0; i < guess.size(); ++i)
    difference = difference | static_cast<unsigned>(guess[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

bool HasKey(const AccessOptions& options, const HttpRequest& head) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view given = head.Header("authorization");
  return absl::AsciiStrToLower(Text(given.substr(0, kScheme.size()))) == kScheme &&
         IsSameSecret(given.substr(kScheme.size()), options.api_key);
}

// A browser sends no Origin when a page loads a script or an image, but it does send this.
bool IsFromPage(const HttpRequest& head) {
  const std::string_view site = head.Header("sec-fetch-site");
  return head.headers.contains("origin") || site == "cross-site" || site == "same-site";
}

HttpResponse AnswerPreflight(const HttpRequest& head) {
  HttpResponse response{.status = kNoContent,
                        .headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                                    {"Access-Control-Max-Age", "600"}}};
  const std::string_view wanted = head.Header("access-control-request-headers");
  if (!wanted.empty() && std::ranges::all_of(wanted, absl::ascii_isprint))
    response.headers.emplace_back("Access-Control-Allow-Headers", wanted);
  return response;
}

}  // namespace

absl::Status CheckAccessOptions(const AccessOptions& options, const std::string& host,
                                bool is_loopback) {
  constexpr size_t kShortestKey = 16;
  const std::string& key = options.api_key;
  if (key.empty() && !is_loopback && !options.allows_no_api_key) {
    return InvalidArgument("anyone who can reach ", host,
                           " could use the models; give an API key, with --api-key-file or "
                           "SCULL_API_KEY, or else --no-api-key");
  }
  if (!key.empty() && (key.size() < kShortestKey || !IsOneWord(key))) {
    return InvalidArgument("the API key must be one word of ", kShortestKey,
                           " or more ASCII characters, such as 'openssl rand -hex 24' prints");
  }
  for (const std::string& origin : options.origins) {
    const size_t scheme = origin.find("://");
    if (scheme == std::string::npos || origin.find('/', scheme + 3) != std::string::npos ||
        absl::StrContains(origin, "*") || !IsOneWord(origin)) {
      return InvalidArgument(
          "'", origin, "' is not an origin, such as https://example.com or http://localhost:3000");
    }
  }
  for (const std::string& name : options.host_names) {
    if (name.empty() || name.find_first_of(":/*, ") != std::string::npos)
      return InvalidArgument("'", name, "' is not a host's name, such as models.example.com");
  }
  return {};
}

std::optional<HttpResponse> ScreenAccess(const AccessOptions& options, const HttpRequest& head) {
  if (IsFromPage(head)) {
    if (!IsListed(options.origins, head.Header("origin")))
      return ErrorResponse(head.path, kForbidden,
                           "a web page may use this server only if --allow-origin names it");
    if (head.method == "OPTIONS") return AnswerPreflight(head);
  }
  // A supervisor must be able to ask this, and learns nothing else from it.
  if (head.path == "/v2/health/live" || head.path == "/v2/health/ready") return std::nullopt;
  if (!options.api_key.empty()) {
    if (HasKey(options, head)) return std::nullopt;
    return ErrorResponse(head.path, kUnauthorized,
                         "send the server's API key, as 'Authorization: Bearer KEY'");
  }
  if (IsSafeHost(options, head.Header("host"))) return std::nullopt;
  return ErrorResponse(head.path, kForbidden,
                       Text("the server has no API key, so it answers to the name '",
                            head.Header("host"), "' only if --allow-host gives that name"));
}

void AllowOrigin(const AccessOptions& options, const HttpRequest& head, HttpResponse& response) {
  if (!IsListed(options.origins, head.Header("origin"))) return;
  response.headers.emplace_back("Access-Control-Allow-Origin", head.Header("origin"));
  response.headers.emplace_back("Vary", "Origin");
}

}  // namespace scull::serving
