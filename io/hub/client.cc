#include "scull/io/hub/client.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "scull/io/hub/waiting.h"

namespace scull::hub {
namespace {

// Percent-encodes `text` for an address, except for the characters of `kept`.
std::string Encoded(std::string_view text, std::string_view kept = "") {
  std::string encoded;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || Text("-._~", kept).find(c) != std::string::npos) {
      encoded += c;
    } else {
      encoded += Text('%', absl::AsciiStrToUpper(absl::BytesToHexString({&c, 1})));
    }
  }
  return encoded;
}

}  // namespace

absl::StatusOr<std::string> Client::FindCommit(int retries) {
  if (IsSha1(model_.revision)) return model_.revision;
  const std::string url =
      Url(Text("api/models/", model_.repository, "/revision/", Encoded(model_.revision)));
  SCULL_ASSIGN_OR_RETURN(const Page page, GetPage(url, kMostJsonBytes, retries));
  absl::StatusOr<std::string> commit = ParseCommit(page.json);
  if (!commit.ok()) return NotAHub(commit.status());
  return commit;
}

absl::StatusOr<Listing> Client::ListFiles(const std::string& commit, int retries) {
  constexpr int kMostPages = 1000;
  Listing listing;
  uint64_t bytes_left = kMostJsonBytes;
  std::string url =
      Url(Text("api/models/", model_.repository, "/tree/", commit, "?recursive=true&expand=false"));
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == kMostPages) return absl::DataLossError("the list of its files does not end");
    SCULL_ASSIGN_OR_RETURN(const Page page, GetPage(url, bytes_left, retries));
    absl::StatusOr<Listing> files = ParseListingPage(page.json);
    if (absl::IsPermissionDenied(files.status())) return Gated("gated");
    if (!files.ok()) return NotAHub(files.status());
    listing.merge(*files);
    bytes_left -= page.json.size();
    url = page.next;
  }
  return listing;
}

absl::Status Client::GetFile(const std::string& commit, const std::string& path, uint64_t offset,
                             const BodySink& sink) {
  const std::string url =
      Url(Text(model_.repository, "/resolve/", commit, "/", Encoded(path, "/")));
  return Get(url, offset, sink).status();
}

std::string Client::Url(const std::string& path) const {
  return Text(options_.endpoint.substr(0, options_.endpoint.find_last_not_of('/') + 1), "/", path);
}

absl::StatusOr<HttpResponse> Client::Get(const std::string& url, uint64_t offset,
                                         const BodySink& sink) {
  if (!session_) {
    SCULL_ASSIGN_OR_RETURN(session_, HttpSession::Open(options_));
  }
  SCULL_ASSIGN_OR_RETURN(HttpResponse response, session_->Get(url, offset, sink));
  if (!response.is_success()) return Refusal(response);
  return response;
}

absl::StatusOr<Client::Page> Client::GetPage(const std::string& url, uint64_t most_bytes,
                                             int retries) {
  Page page;
  const BodySink keep = [&](const HttpResponse& response, std::string_view piece) {
    if (page.json.size() + piece.size() > most_bytes) {
      return absl::DataLossError(Text("the answer of ", response.origin, " is too long"));
    }
    page.json += piece;
    return absl::OkStatus();
  };
  SCULL_RETURN_IF_ERROR(WithRetries(retries, options_, [&]() -> absl::Status {
    page.json.clear();
    SCULL_ASSIGN_OR_RETURN(const HttpResponse response, Get(url, 0, keep));
    page.next = NextPage(response.link);
    return absl::OkStatus();
  }));
  return page;
}

// The server's own words are never repeated, since they could quote the token.
absl::Status Client::Refusal(const HttpResponse& response) const {
  const int status = response.status;
  const std::string& code = response.error_code;
  const std::string answered = Text(response.origin, " answered with HTTP status ", status);
  const bool is_endpoint = response.origin == session_->origin();

  if (status == 429) {
    return absl::UnavailableError(Text(answered, ", for too many requests; wait a few minutes",
                                       options_.token.empty() ? ", or set HF_TOKEN" : ""));
  }
  if (status == 408 || status >= 500) return absl::UnavailableError(answered);
  if (status == 416) return absl::OutOfRangeError(answered);
  if (status == 401 && response.was_sent_token) {
    return absl::UnauthenticatedError(Text(response.origin,
                                           " refused the token, which is wrong or has expired; ",
                                           "set HF_TOKEN to a new one, or run `hf auth login`"));
  }
  if (code == "GatedRepo") return Gated("gated");
  if (code == "RevisionNotFound") {
    return absl::NotFoundError(Text("the model has no revision '", model_.revision, "'"));
  }
  if (code == "EntryNotFound") return absl::NotFoundError(Text(response.origin, " lacks the file"));
  // Without a token, the hub does not tell a missing model from a private one.
  if (code == "RepoNotFound" || (is_endpoint && (status == 401 || status == 404))) {
    const bool may_be_revision = code.empty() && status == 404 && model_.revision != "main";
    return absl::NotFoundError(
        Text(response.origin, " has no such model", may_be_revision ? " or revision" : "",
             "; check the name, and if the model is private, set HF_TOKEN to a token that may "
             "read it"));
  }
  if (is_endpoint && status == 403)
    return Gated("misnamed, gated or private, or the server forbids it; check the name");
  return absl::FailedPreconditionError(answered);
}

absl::Status Client::Gated(std::string_view what_it_is) const {
  return absl::PermissionDeniedError(
      Text("the model is ", what_it_is, "; accept its licence at ", session_->origin(), "/",
           model_.repository, ", and set HF_TOKEN to a token of that account that may read it"));
}

absl::Status Client::NotAHub(const absl::Status& reason) const {
  return WithContext(reason, Text(session_->origin(), " does not answer as a hub does"));
}

}  // namespace scull::hub
