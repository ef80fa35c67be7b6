// Downloads models from the Hugging Face Hub. They go into the cache that Python's huggingface_hub
// keeps, so each tool uses what the other has fetched.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "scull/framework/file_system.h"
#include "scull/framework/status.h"

namespace scull {

// Whether `name` starts with "hf:". The rest may still be malformed.
bool IsHubName(std::string_view name);

struct HubProgress {
  // The path within the repository, such as "model.safetensors".
  std::string file;
  // Counts what an earlier try left, and falls back if the file has to start again.
  uint64_t bytes = 0;
  uint64_t total = 0;
};

struct HubOptions {
  // Reads the variables that are named below. An empty variable counts as unset.
  static HubOptions FromEnvironment();

  // HF_ENDPOINT.
  std::string endpoint = "https://huggingface.co";
  // HF_TOKEN, or else the file that `hf auth login` writes: HF_TOKEN_PATH or HF_HOME/token. Only
  // the endpoint's own scheme, host and port are sent it.
  std::string token = {};
  // HF_HUB_CACHE, or else HF_HOME/hub. HF_HOME is by default XDG_CACHE_HOME/huggingface, or else
  // ~/.cache/huggingface.
  std::string cache_folder = {};
  // HF_HUB_OFFLINE: use only the cache.
  bool offline = false;
  // SSL_CERT_FILE, REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE: the authorities to trust, in place of the
  // system's.
  std::string certificates_file = {};

  // HF_HUB_DOWNLOAD_TIMEOUT, in seconds. A connection that is silent for so long counts as cut.
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(30);
  // How often to try again after a cut connection or a server's fault. The count starts afresh
  // whenever a download gets further than it had. Each pause is twice the one before.
  int retries = 3;
  std::chrono::milliseconds first_pause = std::chrono::seconds(1);

  // Both are called on the caller's thread, and must not throw. `on_progress` is called for each
  // piece that arrives, and never for a file that is cached. `should_stop` is asked about once a
  // second or more often; true ends the fetch as Cancelled, and a later one resumes it.
  std::function<void(const HubProgress&)> on_progress = {};
  std::function<bool()> should_stop = {};

  // It must lead to the real disk, because symbolic links are made without it.
  FileSystem* files = &FileSystem::Default();
};

// Returns the folder that holds the model `name`, which is hf:[OWNER/]NAME[@REVISION]. A revision
// is a branch, a tag, a commit or the like of refs/pr/1, and is "main" by default.
//
// It downloads only the configuration, the tokeniser and the safetensors weights, and checks each
// file's checksum. If the hub cannot be reached, a complete copy in the cache is used. Any number
// of threads and processes may fetch at once.
absl::StatusOr<std::string> FetchHubModel(
    const std::string& name, const HubOptions& options = HubOptions::FromEnvironment());

}  // namespace scull
