// A fixture with a hub of one model on the loopback address, and an empty cache.
#pragma once

#include <openssl/evp.h>

#include <cstdlib>
#include <map>
#include <random>
#include <string>

#include "absl/strings/escaping.h"
#include "scull/io/hub/hub.h"
#include "scull/tests/io/hub/loopback_server.h"
#include "scull/tests/support/faulty_file_system.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {

inline std::string RandomBytes(size_t size, unsigned seed) {
  std::mt19937 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

inline std::string HexHash(const EVP_MD* method, const std::string& bytes) {
  unsigned char hash[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  EVP_Digest(bytes.data(), bytes.size(), hash, &size, method, nullptr);
  return absl::BytesToHexString({reinterpret_cast<const char*>(hash), size});
}
inline std::string Sha256(const std::string& bytes) { return HexHash(EVP_sha256(), bytes); }
inline std::string GitSha1(const std::string& bytes) {
  return HexHash(EVP_sha1(), Text("blob ", bytes.size(), '\0', bytes));
}

class FakeHub : public testing::Test {
 protected:
  static constexpr char kToken[] = "hf_madeUpForThisTest";
  static constexpr char kWeights[] = "model.safetensors";

  FakeHub() {
    setenv("no_proxy", "*", 1);
    options_.endpoint = server_.url();
    options_.cache_folder = cache_.path();
    options_.first_pause = std::chrono::milliseconds(1);
    options_.files = &unsynced_files_;
  }

  absl::StatusOr<std::string> Fetch(std::string_view revision = "") {
    return FetchHubModel(Text("hf:", repository_, revision), options_);
  }

  std::string InCache(std::string_view path) const {
    return cache_.Path(Text("models--owner--net/", path));
  }
  std::string Snapshot() const { return InCache(Text("snapshots/", commit_)); }
  std::string WeightsBlob() const { return InCache(Text("blobs/", Sha256(files_.at(kWeights)))); }
  static bool Exists(const std::string& path) { return FileSystem::Default().Stat(path).ok(); }

  // Expects a fetch that gives every one of `files_`.
  void ExpectFetchesAll() {
    ASSERT_OK_AND_ASSIGN(const std::string folder, Fetch());
    for (const auto& [path, contents] : files_) {
      EXPECT_TRUE(FileContents(JoinPath(folder, path)) == contents) << path;
    }
  }

  // From now on, `change` may alter the reply to each request whose target holds `piece`.
  void Tamper(const std::string& piece, const std::function<void(Reply&)>& change) {
    const std::lock_guard lock(mutex_);
    tamper_ = [=](const Request& request, Reply& reply) {
      if (request.IsFor(piece)) change(reply);
    };
  }
  void Answer(const std::string& piece, const Reply& fixed) {
    Tamper(piece, [=](Reply& reply) { reply = fixed; });
  }
  void Behave() {
    Tamper("", [](Reply&) {});
  }

  std::string ListingEntry(const std::string& path) const {
    const std::string& contents = files_.at(path);
    const bool is_large = path.ends_with(".safetensors");
    return Text(R"({"type": "file", "path": ")", path, R"(", "size": )", contents.size(),
                R"(, "oid": ")", GitSha1(is_large ? "a pointer" : contents), '"',
                is_large ? Text(R"(, "lfs": {"oid": ")", Sha256(contents), "\"}") : "", "}");
  }

  // What a well-behaved hub answers.
  Reply HubReply(const Request& request) const {
    const std::string api = Text("/api/models/", repository_);
    const std::string resolve = Text("/", repository_, "/resolve/", commit_, "/");
    if (request.target == Text(api, "/revision/", branch_)) {
      return {.body = Text(R"({"sha": ")", commit_, "\"}")};
    }
    if (request.target.starts_with(Text(api, "/tree/", commit_, "?recursive=true"))) {
      std::string entries = R"([{"type": "directory", "path": "1_Pooling"})";
      for (const auto& file : files_) entries += Text(", ", ListingEntry(file.first));
      return {.body = entries + "]"};
    }
    if (request.target.starts_with(resolve)) {
      const std::string& contents = files_.at(request.target.substr(resolve.size()));
      const std::string range = request.Header("Range");
      if (range.empty()) return {.body = contents};
      const size_t from = std::stoul(range.substr(range.find('=') + 1));
      const std::string sent = Text("bytes ", from, "-", contents.size() - 1, "/", contents.size());
      return {206, {{"Content-Range", sent}}, contents.substr(from)};
    }
    const bool is_known = request.target.starts_with(api + "/");
    return {404, {{"X-Error-Code", is_known ? "RevisionNotFound" : "RepoNotFound"}}};
  }

  std::string repository_ = "owner/net";
  // As it is written in an address.
  std::string branch_ = "main";
  std::string commit_ = std::string(40, 'a');
  std::map<std::string, std::string> files_ = {{"config.json", R"({"model_type": "bert"})"},
                                               {"vocab.txt", "hello\n"},
                                               {kWeights, RandomBytes(300'000, 1)}};
  TempDir cache_;
  FaultyFileSystem unsynced_files_;
  HubOptions options_;
  std::mutex mutex_;
  std::function<void(const Request&, Reply&)> tamper_;
  LoopbackServer server_{[this](const Request& request) {
    const std::lock_guard lock(mutex_);
    Reply reply = HubReply(request);
    if (tamper_) tamper_(request, reply);
    return reply;
  }};
};

}  // namespace scull
