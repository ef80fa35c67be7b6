#include "scull/executor/chip/plugin_folders.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_split.h"

namespace scull {
namespace {

namespace fs = std::filesystem;

// The folders in which the loader seeks libraries on this code's behalf.
std::vector<fs::path> LibrarySearchPath() {
  std::vector<fs::path> folders;
#ifdef __GLIBC__
  static const char anchor = 0;
  Dl_info symbol;
  void* object = nullptr;
  Dl_serinfo size;
  if (dladdr1(&anchor, &symbol, &object, RTLD_DL_LINKMAP) == 0 ||
      dlinfo(object, RTLD_DI_SERINFOSIZE, &size) != 0) {
    return folders;
  }
  // The entries and their names follow the struct, which must start out with the sizes.
  std::vector<Dl_serinfo> memory(size.dls_size / sizeof(size) + 1, size);
  if (dlinfo(object, RTLD_DI_SERINFO, memory.data()) != 0) return folders;
  const Dl_serpath* entries = memory[0].dls_serpath;
  for (unsigned i = 0; i < size.dls_cnt; ++i) folders.emplace_back(entries[i].dls_name);
#endif
  return folders;
}

}  // namespace

std::vector<std::string> PluginFolders() {
  const char* listed = std::getenv("SCULL_PLUGIN_PATH");
  std::vector<std::string> folders =
      absl::StrSplit(listed == nullptr ? "" : listed, ':', absl::SkipEmpty());
  std::error_code unknown;
  const fs::path program = fs::read_symlink("/proc/self/exe", unknown);
  if (!unknown) folders.push_back(program.parent_path().parent_path() / "lib" / "scull");
  for (const fs::path& folder : LibrarySearchPath()) {
    if (folder.filename() == "scull" && std::ranges::count(folders, folder.string()) == 0)
      folders.push_back(folder);
  }
  return folders;
}

}  // namespace scull
