#include "scull/io/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/ascii.h"
#include "scull/io/hub/shared_library.h"
#include "scull/io/hub/waiting.h"

namespace scull::hub {
namespace {

using Clock = std::chrono::steady_clock;

struct CurlFunctions {
  SharedLibrary library{"libcurl.so.4", "libcurl4"};
  SCULL_HUB_FUNCTION(initialize, curl_global_init);
  SCULL_HUB_FUNCTION(new_handle, curl_easy_init);
  SCULL_HUB_FUNCTION(free_handle, curl_easy_cleanup);
  SCULL_HUB_FUNCTION(reset, curl_easy_reset);
  SCULL_HUB_FUNCTION(set, curl_easy_setopt);
  SCULL_HUB_FUNCTION(perform, curl_easy_perform);
  SCULL_HUB_FUNCTION(get, curl_easy_getinfo);
  SCULL_HUB_FUNCTION(describe, curl_easy_strerror);
  SCULL_HUB_FUNCTION(append_to_list, curl_slist_append);
  SCULL_HUB_FUNCTION(free_list, curl_slist_free_all);
  SCULL_HUB_FUNCTION(new_url, curl_url);
  SCULL_HUB_FUNCTION(free_url, curl_url_cleanup);
  SCULL_HUB_FUNCTION(set_url_part, curl_url_set);
  SCULL_HUB_FUNCTION(get_url_part, curl_url_get);
  SCULL_HUB_FUNCTION(free_text, curl_free);
  const bool has_started = library.status().ok() && initialize(CURL_GLOBAL_DEFAULT) == CURLE_OK;
};

const CurlFunctions& Curl() {
  static const CurlFunctions& functions = *new CurlFunctions;
  return functions;
}

// The scheme, host and port of `url` in one spelling, or "" unless it is an HTTP or HTTPS address.
// libcurl's own parser reads it, so this is where libcurl would connect.
std::string OriginOf(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(Curl().new_url(), Curl().free_url);
  if (Curl().set_url_part(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&parsed](CURLUPart which) -> std::string {
    char* text = nullptr;
    if (Curl().get_url_part(parsed.get(), which, &text, CURLU_NO_DEFAULT_PORT) != CURLUE_OK) {
      return "";
    }
    const std::unique_ptr<void, void (*)(void*)> owner(text, Curl().free_text);
    return absl::AsciiStrToLower(text);
  };
  const std::string scheme = part(CURLUPART_SCHEME), port = part(CURLUPART_PORT);
  if (scheme != "http" && scheme != "https") return "";
  return Text(scheme, "://", part(CURLUPART_HOST), port.empty() ? "" : ":", port);
}

// "" leaves the choice to libcurl. The portable archive has Debian's libcurl, which knows only
// Debian's place, so on other systems it has to be told theirs.
std::string CertificatesFile(const HubOptions& options) {
  if (!options.certificates_file.empty()) return options.certificates_file;
  if (options.files->Stat("/etc/ssl/certs/ca-certificates.crt").ok()) return "";
  for (const char* path :
       {"/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (options.files->Stat(path).ok()) return path;
  }
  return "";
}

// One request and its response, with no redirect followed.
class Exchange {
 public:
  Exchange(CURL* handle, const HubOptions& options, const BodySink& sink, HttpResponse& response)
      : handle_(handle), options_(options), sink_(sink), response_(response) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  // The handle outlives this object, and must forget its pointers to it.
  ~Exchange() { Curl().reset(handle_); }

  absl::Status Run(const std::string& url, uint64_t offset) {
    constexpr long kBufferBytes = 256 << 10;
    Curl().set(handle_, CURLOPT_URL, url.c_str());
    Curl().set(handle_, CURLOPT_USERAGENT, "scull/" SCULL_VERSION);
    Curl().set(handle_, CURLOPT_NOSIGNAL, 1L);
    Curl().set(handle_, CURLOPT_BUFFERSIZE, kBufferBytes);
    Curl().set(handle_, CURLOPT_ERRORBUFFER, reason_);
    Curl().set(handle_, CURLOPT_HEADERFUNCTION, OnHeader);
    Curl().set(handle_, CURLOPT_HEADERDATA, this);
    Curl().set(handle_, CURLOPT_WRITEFUNCTION, OnBody);
    Curl().set(handle_, CURLOPT_WRITEDATA, this);
    Curl().set(handle_, CURLOPT_XFERINFOFUNCTION, OnTick);
    Curl().set(handle_, CURLOPT_XFERINFODATA, this);
    Curl().set(handle_, CURLOPT_NOPROGRESS, 0L);
    if (offset > 0) Curl().set(handle_, CURLOPT_RANGE, Text(offset, "-").c_str());
    if (const std::string file = CertificatesFile(options_); !file.empty()) {
      Curl().set(handle_, CURLOPT_CAINFO, file.c_str());
    }
    if (response_.was_sent_token) {
      const std::string header = Text("Authorization: Bearer ", options_.token);
      headers_.reset(Curl().append_to_list(nullptr, header.c_str()));
      Curl().set(handle_, CURLOPT_HTTPHEADER, headers_.get());
    }

    const CURLcode code = Curl().perform(handle_);
    NoteStatus();
    SCULL_RETURN_IF_ERROR(interruption_);
    return code == CURLE_OK ? absl::OkStatus() : Failure(code);
  }

  // After Run, the whole address that the response redirects to, or "".
  std::string Redirect() const {
    const char* url = nullptr;
    Curl().get(handle_, CURLINFO_REDIRECT_URL, &url);
    return url == nullptr ? "" : url;
  }

 private:
  static size_t OnHeader(char* data, size_t, size_t size, void* self) {
    auto& exchange = *static_cast<Exchange*>(self);
    return exchange.GoesOn(exchange.TakeHeader({data, size})) ? size : 0;
  }

  static size_t OnBody(char* data, size_t, size_t size, void* self) {
    auto& exchange = *static_cast<Exchange*>(self);
    return exchange.GoesOn(exchange.TakeBody({data, size})) ? size : 0;
  }

  // libcurl calls this about once a second even when nothing arrives.
  static int OnTick(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    auto& exchange = *static_cast<Exchange*>(self);
    return exchange.GoesOn(exchange.CheckIsLive()) ? 0 : 1;
  }

  bool GoesOn(const absl::Status& status) {
    interruption_.Update(status);
    return interruption_.ok();
  }

  void NoteStatus() {
    long status = 0;
    Curl().get(handle_, CURLINFO_RESPONSE_CODE, &status);
    response_.status = static_cast<int>(status);
  }

  absl::Status TakeHeader(absl::string_view line) {
    last_heard_ = Clock::now();
    if (const size_t colon = line.find(':'); colon != absl::string_view::npos) {
      const std::string name = absl::AsciiStrToLower(line.substr(0, colon));
      const std::string value(absl::StripAsciiWhitespace(line.substr(colon + 1)));
      if (name == "x-error-code") response_.error_code = value;
      if (name == "content-range") response_.content_range = value;
      if (name == "link") response_.link += value;
    }
    return CountOverhead(line.size());
  }

  absl::Status TakeBody(std::string_view piece) {
    NoteStatus();
    absl::Status status =
        response_.is_success() ? sink_(response_, piece) : CountOverhead(piece.size());
    last_heard_ = Clock::now();  // After the sink, so that a slow disk is not taken for a stall.
    return status;
  }

  // Headers and the pages of errors and redirects are limited here, as the sink limits the rest.
  absl::Status CountOverhead(size_t bytes) {
    constexpr size_t kMostBytes = 1 << 20;
    overhead_ += bytes;
    if (overhead_ <= kMostBytes) return absl::OkStatus();
    return absl::DataLossError(Text("the answer of ", response_.origin, " is too long"));
  }

  absl::Status CheckIsLive() const {
    SCULL_RETURN_IF_ERROR(CheckNotStopped(options_));
    const auto silence = Clock::now() - last_heard_;
    if (std::chrono::floor<std::chrono::milliseconds>(silence) <= options_.stall_timeout) {
      return absl::OkStatus();
    }
    return absl::UnavailableError(
        Text("the connection to ", response_.origin, " stalled: nothing came for ",
             std::chrono::duration<double>(options_.stall_timeout).count(), " s"));
  }

  absl::Status Failure(CURLcode code) const {
    const char* reason = reason_[0] == '\0' ? Curl().describe(code) : reason_;
    switch (code) {
      case CURLE_PEER_FAILED_VERIFICATION:
      case CURLE_SSL_CACERT_BADFILE:
        return absl::FailedPreconditionError(
            Text("cannot verify the certificate of ", response_.origin, " (", reason,
                 "); install ca-certificates, or set SSL_CERT_FILE"));
      case CURLE_COULDNT_RESOLVE_PROXY:
      case CURLE_COULDNT_RESOLVE_HOST:
      case CURLE_COULDNT_CONNECT:
      case CURLE_SSL_CONNECT_ERROR:
      case CURLE_OPERATION_TIMEDOUT:
        return absl::UnavailableError(Text("cannot reach ", response_.origin, " (", reason, ")"));
      default:
        return absl::UnavailableError(
            Text("the connection to ", response_.origin, " was cut (", reason, ")"));
    }
  }

  CURL* const handle_;
  const HubOptions& options_;
  const BodySink& sink_;
  HttpResponse& response_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, Curl().free_list};
  char reason_[CURL_ERROR_SIZE] = {};
  // Why a callback told libcurl to give up.
  absl::Status interruption_;
  Clock::time_point last_heard_ = Clock::now();
  size_t overhead_ = 0;
};

}  // namespace

HttpSession::HttpSession(const HubOptions& options, std::string origin, Handle handle)
    : options_(&options), origin_(std::move(origin)), handle_(std::move(handle)) {}

absl::StatusOr<HttpSession> HttpSession::Open(const HubOptions& options) {
  SCULL_RETURN_IF_ERROR(Curl().library.status());
  Handle handle(Curl().has_started ? Curl().new_handle() : nullptr, Curl().free_handle);
  if (handle == nullptr) return absl::FailedPreconditionError("libcurl cannot start");
  std::string origin = OriginOf(options.endpoint);
  if (origin.empty()) {
    return InvalidArgument("HF_ENDPOINT is not an address that starts with https:// or http://");
  }
  // A line break would start another header.
  if (!std::ranges::all_of(options.token, [](char c) { return absl::ascii_isgraph(c); })) {
    return InvalidArgument("the token has a space or another character that no token has; ",
                           "set HF_TOKEN again, or run `hf auth login`");
  }
  return HttpSession(options, std::move(origin), std::move(handle));
}

// Redirects are followed here and not by libcurl, whose rule for keeping a header across one
// depends on its version.
absl::StatusOr<HttpResponse> HttpSession::Get(std::string url, uint64_t offset,
                                              const BodySink& sink) {
  constexpr int kMostRedirects = 10;
  bool sends_token = !options_->token.empty();
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    SCULL_RETURN_IF_ERROR(CheckNotStopped(*options_));
    const std::string origin = OriginOf(url);
    if (origin.empty() || (origin_.starts_with("https:") && !origin.starts_with("https:"))) {
      return absl::FailedPreconditionError(Text(origin_, " leads to an address that is not HTTPS"));
    }
    // Once dropped it stays so, or another host could choose what is asked in the user's name.
    sends_token = sends_token && origin == origin_;
    HttpResponse response{.origin = origin, .was_sent_token = sends_token};
    Exchange exchange(handle_.get(), *options_, sink, response);
    SCULL_RETURN_IF_ERROR(exchange.Run(url, offset));
    url = exchange.Redirect();
    if (url.empty()) return response;
  }
  return absl::FailedPreconditionError(Text(origin_, " redirects too many times"));
}

}  // namespace scull::hub
