#include "scull/io/tensors/weight_store.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "scull/io/bytes/running_checksum.h"
#include "scull/io/tensors/stored_array.h"

namespace scull {
namespace {

size_t PageSize() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

// The memory of one weight: a mapping, which this owns, or else an ordinary tensor's.
class HeldWeight final : public ReadOnlyMemory {
 public:
  HeldWeight(const Tensor& weight, void* mapping, std::optional<WeightSource> source)
      : mapping_(static_cast<std::byte*>(mapping)),
        size_(weight.byte_size()),
        source_(std::move(source)) {
    if (mapping == nullptr) in_memory_ = weight.is_borrowed() ? weight.Clone() : weight;
  }
  HeldWeight(const HeldWeight&) = delete;
  HeldWeight& operator=(const HeldWeight&) = delete;
  ~HeldWeight() override {
    if (mapping_ != nullptr) munmap(mapping_, size_);
  }

  const std::byte* bytes() const { return mapping_ != nullptr ? mapping_ : in_memory_.bytes(); }
  size_t size() const { return size_; }
  const std::optional<WeightSource>& source() const { return source_; }

  void Evict(std::span<const std::byte> part) const override {
    if (mapping_ == nullptr) return;
    const size_t begin = part.data() - mapping_;
    const size_t page = begin / PageSize() * PageSize();
    madvise(mapping_ + page, begin - page + part.size(), MADV_DONTNEED);  // Only a hint.
  }

 private:
  std::byte* const mapping_;
  const size_t size_;
  const std::optional<WeightSource> source_;
  Tensor in_memory_;
};

// -1 if the folder takes no file, or holds its files in memory, where a copy would save nothing.
int OpenNamelessFileIn(const std::string& folder) {
  struct statfs info = {};
  if (statfs(folder.c_str(), &info) != 0 || info.f_type == TMPFS_MAGIC ||
      info.f_type == RAMFS_MAGIC)
    return -1;
  std::string path = JoinPath(folder, "scull-weights-XXXXXX");
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(path.c_str());
  return descriptor;
}

int OpenNamelessFile() {
  const char* chosen = std::getenv("TMPDIR");
  if (chosen != nullptr && *chosen != '\0') return OpenNamelessFileIn(chosen);
  const int descriptor = OpenNamelessFileIn("/tmp");
  return descriptor >= 0 ? descriptor : OpenNamelessFileIn("/var/tmp");
}

bool MayGrowTo(int descriptor, uint64_t size) {
  // A write beyond this limit raises a signal that ends the process.
  rlimit limit = {};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur) return false;
  // Checkpoints and exports may need the same disk, so most of its room is left to them.
  constexpr uint64_t kRoomPerByte = 16;
  struct statfs info = {};
  return fstatfs(descriptor, &info) == 0 && info.f_bavail * info.f_bsize / kRoomPerByte >= size;
}

// Each weight passes through ordinary memory on its way here. The heap keeps such blocks when they
// are freed, and often cannot use them for the next weight.
void ReturnFreedMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

bool WriteAt(int descriptor, uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
    offset += count;
  }
  return true;
}

}  // namespace

WeightSource WeightSource::Of(const Tensor& stored, const std::string& path, uint64_t offset) {
  return {AbsolutePath(path), offset, stored.dtype(), Checksum(BytesOf(stored))};
}

std::string AbsolutePath(const std::string& path) {
  std::error_code error;
  std::filesystem::path folder = std::filesystem::absolute(ParentPath(path), error);
  if (!error) folder = weakly_canonical(folder, error);
  return error ? path : JoinPath(folder.native(), BaseName(path));
}

absl::Status CheckUnchanged(const ReadableFile& file, const std::string& path) {
  if (!file.HasChanged()) return {};
  return absl::AbortedError(Text(path, " was written while it was being read; try again"));
}

const WeightSource* SourceOf(const Tensor& weight) {
  const auto* held = dynamic_cast<const HeldWeight*>(weight.keeper());
  // Some of a weight's rows share its memory too.
  if (held == nullptr || !held->source() || weight.byte_size() != held->size()) return nullptr;
  return &*held->source();
}

WeightStore::~WeightStore() {
  if (descriptor_.value_or(-1) >= 0) close(*descriptor_);
  if (size_ > 0) ReturnFreedMemory();
}

void* WeightStore::MapCopy(std::span<const std::byte> bytes) {
  if (!descriptor_) descriptor_ = OpenNamelessFile();
  const uint64_t offset = (size_ + PageSize() - 1) / PageSize() * PageSize();
  if (*descriptor_ < 0 || !MayGrowTo(*descriptor_, offset + bytes.size()) ||
      !WriteAt(*descriptor_, offset, bytes))
    return nullptr;
  constexpr uint64_t kBytesBetweenReturns = 32 << 20;
  if (size_ / kBytesBetweenReturns != (offset + bytes.size()) / kBytesBetweenReturns)
    ReturnFreedMemory();
  size_ = offset + bytes.size();
  void* mapping =
      mmap(nullptr, bytes.size(), PROT_READ, MAP_SHARED, *descriptor_, static_cast<off_t>(offset));
  return mapping == MAP_FAILED ? nullptr : mapping;
}

Tensor WeightStore::Hold(const Tensor& weight, std::optional<WeightSource> source) {
  const size_t size = weight.byte_size();
  if (size < kLeastReferredBytes) return weight;
  void* mapping = size < kLeastMappedBytes ? nullptr : MapCopy({weight.bytes(), size});
  // An ordinary tensor can be written in place, so it is not wrapped without need.
  if (mapping == nullptr && !source) return weight;
  const auto held = std::make_shared<const HeldWeight>(weight, mapping, std::move(source));
  return Tensor::Share(weight.dtype(), weight.dims(), held->bytes(), held).value_or(weight);
}

}  // namespace scull
