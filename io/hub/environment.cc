// Reads huggingface_hub's environment variables, in the order of precedence that it gives them.
#include <cstdlib>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "scull/io/hub/hub.h"

namespace scull {
namespace {

// The value of the first of these variables that has one, or else "".
std::string Variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

bool IsOn(std::initializer_list<const char*> names) {
  const std::string value = absl::AsciiStrToUpper(Variable(names));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

// As Variable, with a leading ~ replaced by the home folder.
std::string PathVariable(std::initializer_list<const char*> names) {
  std::string path = Variable(names);
  const std::string home = Variable({"HOME"});
  if (!home.empty() && (path == "~" || path.starts_with("~/"))) path.replace(0, 1, home);
  return path;
}

// `name` inside `folder`, or "" if the folder is not known.
std::string Inside(const std::string& folder, std::string_view name) {
  return folder.empty() ? "" : JoinPath(folder, name);
}

std::string HuggingFaceHome() {
  if (std::string home = PathVariable({"HF_HOME"}); !home.empty()) return home;
  const std::string caches = PathVariable({"XDG_CACHE_HOME"});
  return Inside(caches.empty() ? Inside(Variable({"HOME"}), ".cache") : caches, "huggingface");
}

std::string Token() {
  constexpr uint64_t kMostBytes = 1 << 16;
  if (IsOn({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token = Variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) {
    std::string path = PathVariable({"HF_TOKEN_PATH"});
    if (path.empty()) path = Inside(HuggingFaceHome(), "token");
    token = ReadFile(path, kMostBytes).value_or("");
  }
  absl::StripAsciiWhitespace(&token);
  return token;
}

}  // namespace

HubOptions HubOptions::FromEnvironment() {
  HubOptions options;
  if (const std::string url = Variable({"HF_ENDPOINT"}); !url.empty()) options.endpoint = url;
  options.token = Token();
  options.cache_folder = PathVariable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  if (options.cache_folder.empty()) options.cache_folder = Inside(HuggingFaceHome(), "hub");
  options.offline = IsOn({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  options.certificates_file = Variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  int seconds = 0;
  if (absl::SimpleAtoi(Variable({"HF_HUB_DOWNLOAD_TIMEOUT"}), &seconds) && seconds > 0) {
    options.stall_timeout = std::chrono::seconds(seconds);
  }
  return options;
}

}  // namespace scull
