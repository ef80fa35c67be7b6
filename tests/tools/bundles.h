// Builds and runs a C program around bundles, as their users would.
#pragma once

#include "absl/strings/ascii.h"
#include "scull/framework/tensor.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {

// With this build's compiler, as the kernels were.
inline Outcome ScullBundle(Words words) {
  words.insert(words.begin(), "bundle");
  return ScullWith("CXX=" SCULL_CXX, words);
}

// Compiles `source` as C, links it with the bundles of those names in `dir` and the runtimes alone,
// and runs it.
inline Outcome RunWithBundles(const TempDir& dir, const Words& names, const std::string& source) {
  Words command = {SCULL_CXX,
                   "-x",
                   "c",
                   "-std=c99",
                   "-Wall",
                   "-Wextra",
                   "-pedantic",
                   "-Werror",
                   dir.Write("main.c", source),

                   "-o",
                   dir.Path("main")};
  for (const std::string& name : names)
    command.insert(command.end(), {"-I" + dir.Path(name), "-L" + dir.Path(name), "-l" + name});

  if (const std::string sanitizers = SCULL_SANITIZE; !sanitizers.empty())
    command.push_back("-fsanitize=" + sanitizers);
  const Outcome built = Process(command).Wait();
  EXPECT_EQ(built.status, 0) << built.err;
  return Process({dir.Path("main")}).Wait();
}

// What the bundle `name`, which has one output, makes of these inputs in order.
inline std::string OutputOfBundle(const TempDir& dir, const std::string& name,
                                  const std::vector<Tensor>& inputs, size_t output_bytes) {
  std::string reads, arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string file =
        dir.Write(Text("input", i),
                  {reinterpret_cast<const char*>(inputs[i].bytes()), inputs[i].byte_size()});
    reads += Text("void* x", i, " = load(\"", file, "\", ", inputs[i].byte_size(), ");\n");
    arguments += Text("x", i, ", ");
  }
  const Outcome outcome = RunWithBundles(
      dir, {name},
      Text("#include \"", name, R"(.h"
#include <stdio.h>
#include <string.h>
static double pool[1 << 16], *next = pool;
static void* load(const char* path, size_t bytes) {
  FILE* file = fopen(path, "rb");
  void* start = next;
  next += fread(start, 1, bytes, file) / 8 + 1;
  fclose(file);
  return start;
}
static char memory[1 + )",
           absl::AsciiStrToUpper(name), R"(_MEMORY_BYTES];
int main(void) {
  memset(memory, 0xFF, sizeof(memory));
)",
           reads, "if (", name, "_run(", arguments, "(void*)next, memory + 1)) return 1;\n",
           "return fwrite(next, ", output_bytes, ", 1, stdout) != 1;\n}\n"));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome.out;
}

inline std::string RawBytes(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()};
}

}  // namespace scull
