#include "scull/executor/gpu/support/binary_cache.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <string_view>
#include <tuple>
#include <vector>

#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMostBytes = 256 << 20;

// The path is empty if none of these variables is set.
fs::path FolderFor(const std::string& back_end) {
  const std::pair<const char*, std::string> places[] = {{"SCULL_CACHE_DIR", ""},
                                                        {"XDG_CACHE_HOME", "scull/" + back_end},
                                                        {"HOME", ".cache/scull/" + back_end}};
  for (const auto& [variable, below] : places) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return fs::path(value) / below;
  }
  return {};
}

// FNV-1a.
uint64_t Hash(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

// A driver may crash on a damaged binary, so an entry holds its checksum, and the whole key.
std::string Entry(const std::string& key, const std::string& binary) {
  const uint64_t checksum = Hash(binary);
  return key + binary + std::string(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
}

}  // namespace

BinaryCache::BinaryCache(const std::string& back_end, std::string suffix)
    : folder_(FolderFor(back_end)), suffix_(std::move(suffix)) {}

fs::path BinaryCache::PathOf(const std::string& key) const {
  return folder_ / Text(Hash(key), suffix_);
}

// Keeps the most recently used entries that fit in kMostBytes.
void BinaryCache::Trim() const {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  std::error_code failed, gone;
  for (fs::directory_iterator file(folder_, failed); !failed && file != fs::end(file);
       file.increment(failed)) {
    if (file->path().extension() != suffix_) continue;
    const uintmax_t bytes = file->file_size(gone);
    if (!gone) entries.emplace_back(file->last_write_time(gone), bytes, file->path());
  }
  std::ranges::sort(entries, std::greater());
  uintmax_t total = 0;
  for (const auto& [time, bytes, path] : entries) {
    // An entry that is too large by itself goes, and does not push out the older ones.
    if (bytes <= kMostBytes) total += bytes;
    if (bytes > kMostBytes || total > kMostBytes) fs::remove(path, gone);
  }
}

std::optional<std::string> BinaryCache::Load(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = PathOf(key);
  const size_t overhead = Entry(key, "").size();
  std::error_code failed;
  const uintmax_t bytes = fs::file_size(path, failed);
  if (failed || bytes <= overhead || bytes > kMostBytes) return std::nullopt;
  std::string entry(bytes, '\0');
  std::ifstream(path, std::ios::binary).read(entry.data(), std::ssize(entry));
  std::string binary = entry.substr(key.size(), bytes - overhead);
  if (entry != Entry(key, binary)) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), failed);
  return binary;
}

bool BinaryCache::CanStore() const {
  std::error_code failed;
  fs::create_directories(folder_, failed);
  return !failed && access(folder_.c_str(), W_OK) == 0;
}

void BinaryCache::Store(const std::string& key, const std::string& binary) const {
  // The draft has the suffix too, so that Trim eventually removes what a killed process leaves.
  const fs::path draft = folder_ / Text("draft-", getpid(), "-", std::random_device()(), suffix_);
  std::ofstream file(draft, std::ios::binary);
  file << Entry(key, binary);
  file.close();
  std::error_code failed;
  if (file) fs::rename(draft, PathOf(key), failed);
  fs::remove(draft, failed);
  Trim();
}

}  // namespace scull::gpu
