// For libFuzzer. With FUZZ_TARGET set it runs that target; otherwise it writes a folder of seeds
// for each into the working folder, and prints their names.
#include <cstdio>
#include <cstdlib>

#include "scull/framework/file_system.h"
#include "scull/tests/fuzz/targets.h"

namespace {
const scull::FuzzTarget* chosen = nullptr;
}  // namespace

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  if (const char* name = std::getenv("FUZZ_TARGET")) {
    chosen = &scull::FuzzTargets().at(name);
    return 0;
  }
  absl::Status status;
  for (const auto& [name, target] : scull::FuzzTargets()) {
    status.Update(scull::FileSystem::Default().MakeDirectories(name));
    for (size_t i = 0; i < target.seeds.size(); ++i)
      status.Update(scull::WriteFileAtomically(scull::Text(name, "/seed-", i), target.seeds[i]));
    std::puts(name.c_str());
  }
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  std::exit(status.ok() ? 0 : 1);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  chosen->run({data, size}).IgnoreError();
  return 0;
}
