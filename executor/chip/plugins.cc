#include "scull/executor/chip/plugins.h"

#include <dlfcn.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>

#include "absl/strings/str_join.h"
#include "scull/executor/chip/plugin_folders.h"

namespace scull {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "libscull_", kSuffix = ".so";

struct Plugins {
  std::mutex mutex;
  std::map<std::string, ScullChip> registered;
  std::map<void*, ScullChip> loaded;  // By library.
};

Plugins& AllPlugins() {
  static auto& plugins = *new Plugins;  // A chip may outlive other static objects.
  return plugins;
}

absl::StatusOr<ScullChip> CheckedCopy(const ScullChip* table) {
  if (table == nullptr) return InvalidArgument("its table is null");
  const bool has_version = table->size >= offsetof(ScullChip, count_devices);
  if (has_version && table->version != SCULL_CHIP_VERSION) {
    return InvalidArgument("it was built for version ", table->version,
                           " of scull_chip.h, and this Scull has version ", SCULL_CHIP_VERSION);
  }
  // The entries after `finish` are optional.
  constexpr size_t kLeast = offsetof(ScullChip, finish) + sizeof(table->finish);
  if (table->size < kLeast) {
    return InvalidArgument("its table's size is ", table->size, ", expected at least ", kLeast);
  }
  const std::pair<const char*, bool> entries[] = {{"count_devices", table->count_devices},
                                                  {"describe", table->describe},
                                                  {"open", table->open},
                                                  {"close", table->close},
                                                  {"allocate", table->allocate},
                                                  {"release", table->release},
                                                  {"write", table->write},
                                                  {"read", table->read},
                                                  {"decline", table->decline},
                                                  {"compile", table->compile},
                                                  {"discard", table->discard},
                                                  {"launch", table->launch},
                                                  {"finish", table->finish}};
  for (const auto& [name, is_set] : entries) {
    if (!is_set) return InvalidArgument("its table has no '", name, "'");
  }
  // An older plug-in's table may be shorter than ours.
  ScullChip copy{};
  std::memcpy(&copy, table, std::min(table->size, sizeof(copy)));
  if (copy.record != nullptr && (copy.replay == nullptr || copy.forget == nullptr))
    return InvalidArgument("its table has 'record', but not both 'replay' and 'forget'");
  return copy;
}

absl::StatusOr<std::string> LibraryOf(const std::string& plugin) {
  // Without a slash, the loader would look in the system's folders.
  if (IsPluginPath(plugin)) return plugin.find('/') == std::string::npos ? "./" + plugin : plugin;
  const std::string file = Text(kPrefix, plugin, kSuffix);
  const std::vector<std::string> folders = PluginFolders();
  for (const fs::path folder : folders) {
    if (std::error_code missing; fs::exists(folder / file, missing))
      return (folder / file).string();
  }
  const char* advice = "";
  if (plugin == "opencl")
    advice = "; Scull builds it with SCULL_WITH_OPENCL=ON, given OpenCL and CLBlast";
  if (plugin == "cuda")
    advice = "; Scull builds it with SCULL_WITH_CUDA=ON, given the CUDA toolkit and cuDNN";
  std::vector<std::string> known = PluginNames();
  known.insert(known.begin(), "cpu");
  return InvalidArgument("unknown device '", plugin, "': there is no ", file, " in ",
                         absl::StrJoin(folders, " or "), advice, DidYouMean(plugin, known));
}

absl::StatusOr<const ScullChip*> Load(const std::string& path) {
  // Loading it would register Scull's protobuf schemas a second time, which aborts.
  if (std::filesystem::path(path).filename().string().starts_with("libscull.so"))
    return InvalidArgument("it is Scull's C library");
  Plugins& plugins = AllPlugins();
  const std::lock_guard lock(plugins.mutex);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return InvalidArgument(dlerror());
  if (!plugins.loaded.contains(library)) {
    const auto entry = reinterpret_cast<decltype(&scull_chip)>(dlsym(library, "scull_chip"));
    if (entry == nullptr) return InvalidArgument("it does not export scull_chip()");
    SCULL_ASSIGN_OR_RETURN(plugins.loaded[library], CheckedCopy(entry()));
  }
  return &plugins.loaded[library];
}

}  // namespace

bool IsPluginPath(const std::string& plugin) {
  return plugin.find('/') != std::string::npos || plugin.ends_with(kSuffix);
}

absl::StatusOr<const ScullChip*> FindPlugin(const std::string& plugin) {
  Plugins& plugins = AllPlugins();
  if (const std::lock_guard lock(plugins.mutex); plugins.registered.contains(plugin))
    return &plugins.registered[plugin];
  SCULL_ASSIGN_OR_RETURN(const std::string path, LibraryOf(plugin));
  const absl::StatusOr<const ScullChip*> table = Load(path);
  if (!table.ok()) return WithContext(table.status(), Text("cannot load the plug-in ", path));
  return table;
}

absl::Status AddPlugin(const std::string& name, const ScullChip* table) {
  const absl::StatusOr<ScullChip> copy = CheckedCopy(table);
  if (!copy.ok()) return WithContext(copy.status(), Text("cannot register chip '", name, "'"));
  Plugins& plugins = AllPlugins();
  const std::lock_guard lock(plugins.mutex);
  if (plugins.registered.emplace(name, *copy).second) return {};
  return absl::AlreadyExistsError(Text("a chip called '", name, "' is already registered"));
}

std::vector<std::string> PluginNames() {
  std::set<std::string> names;
  for (const std::string& folder : PluginFolders()) {
    std::error_code failed;
    for (fs::directory_iterator entry(folder, failed); !failed && entry != fs::end(entry);
         entry.increment(failed)) {
      const std::string file = entry->path().filename();
      if (file.starts_with(kPrefix) && file.ends_with(kSuffix))
        names.insert(file.substr(kPrefix.size(), file.size() - kPrefix.size() - kSuffix.size()));
    }
  }
  Plugins& plugins = AllPlugins();
  const std::lock_guard lock(plugins.mutex);
  for (const auto& [name, table] : plugins.registered) names.insert(name);
  return {names.begin(), names.end()};
}

}  // namespace scull
