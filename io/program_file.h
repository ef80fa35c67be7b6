// Saves and loads programs, one to a file or as a folder with a startup and a main program. Errors
// name the file.
#pragma once

#include <string>

#include "scull/framework/file_system.h"
#include "scull/framework/program.h"
#include "scull/operators/standard_ops.h"

namespace scull {

// The most that protobuf can hold.
inline constexpr uint64_t kMaxProgramBytes = (uint64_t{1} << 31) - 1;

// Writes text if `path` ends in ".pbtxt", and otherwise binary. The file is replaced atomically.
absl::Status SaveProgram(const std::string& path, const Program& program,
                         FileSystem& files = FileSystem::Default());

// Tells the format by content, and verifies the program.
absl::StatusOr<Program> LoadProgram(const std::string& path, const OpRegistry& ops = StandardOps(),
                                    FileSystem& files = FileSystem::Default());

// Makes the folder, writes startup.pb and main.pb (.pbtxt for text), and removes any copy of them
// in the other format. Other files stay. Each file is written atomically, but the pair is not.
absl::Status SaveProgramPair(const std::string& folder, const ProgramPair& programs,
                             ProgramFormat format = ProgramFormat::kBinary,
                             FileSystem& files = FileSystem::Default());

// Refuses a folder that holds a program in both formats, such as main.pb and main.pbtxt.
absl::StatusOr<ProgramPair> LoadProgramPair(const std::string& folder,
                                            const OpRegistry& ops = StandardOps(),
                                            FileSystem& files = FileSystem::Default());

}  // namespace scull
