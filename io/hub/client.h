// The requests that the hub answers about one model, and what its refusals mean.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "scull/io/hub/http.h"
#include "scull/io/hub/hub.h"
#include "scull/io/hub/listing.h"
#include "scull/io/hub/names.h"

namespace scull::hub {

// It loads libcurl at its first request. An error that another try may cure is Unavailable.
class Client {
 public:
  // Both must outlive the client.
  Client(const ModelName& model, const HubOptions& options) : model_(model), options_(options) {}

  // The commit that the model's revision means now.
  absl::StatusOr<std::string> FindCommit(int retries);
  absl::StatusOr<Listing> ListFiles(const std::string& commit, int retries);
  // Tries once. The server may ignore `offset` and send the whole file, with status 200, or find
  // it past the file's end, which is OutOfRange.
  absl::Status GetFile(const std::string& commit, const std::string& path, uint64_t offset,
                       const BodySink& sink);

 private:
  struct Page {
    std::string json;
    // The address of the next page, or "".
    std::string next;
  };

  std::string Url(const std::string& path) const;
  // Any response but a success is an error.
  absl::StatusOr<HttpResponse> Get(const std::string& url, uint64_t offset, const BodySink& sink);
  absl::StatusOr<Page> GetPage(const std::string& url, uint64_t most_bytes, int retries);

  absl::Status Refusal(const HttpResponse& response) const;
  absl::Status Gated(std::string_view what_it_is) const;
  absl::Status NotAHub(const absl::Status& reason) const;

  const ModelName& model_;
  const HubOptions& options_;
  std::optional<HttpSession> session_;
};

}  // namespace scull::hub
