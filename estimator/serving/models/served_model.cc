#include "scull/estimator/serving/models/served_model.h"

#include <sys/stat.h>

#include "scull/estimator/loop/model_layout.h"
#include "scull/estimator/memory/process_memory.h"

namespace scull::serving {
namespace {

constexpr int64_t kQueuedTensorBytes = int64_t{1} << 30;

bool IsFolder(const std::string& path) {
  const absl::StatusOr<FileInfo> info = FileSystem::Default().Stat(CommittedDirectory(path));
  return info.ok() && info->kind == FileKind::kDirectory;
}

bool IsModelDirectory(const std::string& path) {
  if (IsHuggingFaceModel(path)) return false;  // Its author may have left checkpoints in it.
  return std::ranges::any_of(
      std::array{kResolvedConfigFile, kMetricsFile, kCheckpointsFolder, kBestExportFolder,
                 kFinalExportFolder},
      [&](const char* name) { return FileSystem::Default().Stat(JoinPath(path, name)).ok(); });
}

// A model directory stands for its best export, or else its final one.
std::string ExportAt(const std::string& path) {
  for (const char* name : {kBestExportFolder, kFinalExportFolder}) {
    if (IsFolder(JoinPath(path, name))) return JoinPath(path, name);
  }
  return path;
}

// Whether the path is a run, or a run's export, that training has yet to write a model to.
bool AwaitsExport(const std::string& path) {
  if (IsModelDirectory(path)) return ExportAt(path) == path;
  // A run begins by making its folder, and locking a hidden file there.
  if (const auto names = FileSystem::Default().List(path); names.ok())
    return std::ranges::all_of(*names,
                               [](const std::string& name) { return name.starts_with('.'); });
  const std::string last_parts = JoinPath(BaseName(ParentPath(path)), BaseName(path));
  const std::string run = ParentPath(ParentPath(path));
  // A run that has its final export is over, and will write no other.
  return (last_parts == kBestExportFolder || last_parts == kFinalExportFolder) && !IsFolder(path) &&
         IsModelDirectory(run) && !IsFolder(JoinPath(run, kFinalExportFolder));
}

// A text that changes whenever a file of the folder is written or replaced.
std::string StampOf(const std::string& export_path) {
  const std::string folder = CommittedDirectory(export_path);
  std::string stamp;
  for (const std::string& name :
       FileSystem::Default().List(folder).value_or(std::vector<std::string>())) {
    struct stat file = {};
    if (stat(JoinPath(folder, name).c_str(), &file) != 0) continue;
    stamp += Text(name, " ", file.st_ino, " ", file.st_size, " ", file.st_ctim.tv_sec, " ",
                  file.st_ctim.tv_nsec, "\n");
  }
  return stamp;
}

}  // namespace

ServedModel::ServedModel(ModelToServe source, const ServerOptions& options, Poster to_listener)
    : source_(std::move(source)),
      options_(options),
      queue_(options.limits.queue),
      tensor_memory_(kQueuedTensorBytes),
      quick_batcher_(std::move(to_listener), options.batches ? kRowsInQuickBatch : 0, counters_),
      batcher_([this](Task task) { thread_.Post(std::move(task)); },
               options.batches ? kRowsInBatch : 0, counters_) {}

// A client that has left may still have a request in a queue. If that held the last reference to
// its version, the version's own thread would have to end itself.
ServedModel::~ServedModel() {
  retired_.push_back(std::move(current_));
  while (std::ranges::any_of(retired_, [](const auto& version) { return version.use_count() > 1; }))
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

absl::Status ServedModel::LoadFirst() {
  const bool is_missing =
      !IsHuggingFaceModel(source_.path) &&
      absl::IsNotFound(FileSystem::Default().Stat(CommittedDirectory(source_.path)).status());
  if (is_missing && !options_.awaits_paths && !AwaitsExport(source_.path))
    return absl::NotFoundError(Text("there is no model at ", source_.path,
                                    "; if a run is about to write one, add --wait"));
  if (is_missing || AwaitsExport(source_.path)) {
    if (options_.follow_seconds == 0)
      return absl::NotFoundError(Text(source_.path, " has no export yet"));
    is_followed_ = true;
    options_.log(Text(name(), ": waiting for the first export in ", source_.path));
    return {};
  }
  const std::string path = ExportAt(source_.path);
  // Only an export is known to be whole when it is read, so nothing else is followed.
  is_followed_ = IsFolder(path) && !IsHuggingFaceModel(path);
  tried_stamp_ = StampOf(path);
  return Load(path, [] { return false; });
}

void ServedModel::Follow(const std::function<bool()>& should_stop) {
  if (std::erase_if(retired_, [](const auto& version) { return version.use_count() == 1; }) > 0)
    TrimHeap();
  if (!is_followed_ || AwaitsExport(source_.path)) return;
  // While a best export is missing, as it is when someone replaces it, the final one must not
  // serve.
  const std::string path =
      serves_best_ ? JoinPath(source_.path, kBestExportFolder) : ExportAt(source_.path);
  // The stamp is taken first, so that a change during the load is seen next time.
  const std::string stamp = StampOf(path);
  if (stamp.empty() || stamp == tried_stamp_) return;
  if (StampOf(path) != stamp) return;  // It is being replaced just now.
  tried_stamp_ = stamp;
  absl::Status loaded;
  try {
    loaded = Load(path, should_stop);
  } catch (const std::bad_alloc&) {
    loaded = absl::ResourceExhaustedError("there is not enough memory for both");
  } catch (const std::exception& error) {
    loaded = absl::InternalError(error.what());
  }
  if (loaded.ok()) return;
  ++counters_.refused_exports;
  const std::shared_ptr<const Version> kept = current();
  options_.log(Text(name(), ": refused the new export",
                    kept ? Text(", so version ", kept->number, " still serves") : "", ": ",
                    loaded.message()));
}

absl::Status ServedModel::Load(const std::string& path, const std::function<bool()>& should_stop) {
  SCULL_ASSIGN_OR_RETURN(Version loaded, LoadVersion(path, options_, counters_, should_stop));
  const std::shared_ptr<const Version> earlier = current();
  loaded.number = earlier == nullptr ? 1 : earlier->number + 1;
  const auto version = std::make_shared<const Version>(std::move(loaded));
  serves_best_ = path == JoinPath(source_.path, kBestExportFolder);
  if (earlier != nullptr) retired_.push_back(earlier);
  {
    const std::lock_guard lock(mutex_);
    current_ = version;
  }
  options_.log(Text(name(), ": version ", version->number, " is ", path,
                    version->step ? Text(", from step ", *version->step) : ""));
  return {};
}

std::shared_ptr<const Version> ServedModel::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

}  // namespace scull::serving
