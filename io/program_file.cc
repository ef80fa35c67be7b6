#include "scull/io/program_file.h"

#include "scull/io/bytes/errors.h"

namespace scull {
namespace {

std::string PathIn(const std::string& folder, const char* stem, ProgramFormat format) {
  return JoinPath(folder, Text(stem, format == ProgramFormat::kText ? ".pbtxt" : ".pb"));
}

absl::Status SaveMember(const std::string& folder, const char* stem, const Program& program,
                        ProgramFormat format, FileSystem& files) {
  SCULL_RETURN_IF_ERROR(SaveProgram(PathIn(folder, stem, format), program, files));
  const auto other = format == ProgramFormat::kText ? ProgramFormat::kBinary : ProgramFormat::kText;
  const absl::Status removed = files.Remove(PathIn(folder, stem, other));
  return absl::IsNotFound(removed) ? absl::OkStatus() : removed;
}

absl::StatusOr<Program> LoadMember(const std::string& folder, const char* stem,
                                   const OpRegistry& ops, FileSystem& files) {
  const std::string binary = PathIn(folder, stem, ProgramFormat::kBinary);
  const std::string text = PathIn(folder, stem, ProgramFormat::kText);
  const bool has_binary = !absl::IsNotFound(files.Stat(binary).status());
  const bool has_text = !absl::IsNotFound(files.Stat(text).status());
  if (has_binary && has_text) {
    return InvalidArgument("both ", binary, " and ", text, " exist; remove one");
  }
  if (has_binary || has_text) return LoadProgram(has_binary ? binary : text, ops, files);
  return absl::NotFoundError(Text(folder, " has neither ", stem, ".pb nor ", stem, ".pbtxt"));
}

}  // namespace

absl::Status SaveProgram(const std::string& path, const Program& program, FileSystem& files) {
  const auto format = path.ends_with(".pbtxt") ? ProgramFormat::kText : ProgramFormat::kBinary;
  return WriteFileAtomically(path, SerializeProgram(program, format), files);
}

absl::StatusOr<Program> LoadProgram(const std::string& path, const OpRegistry& ops,
                                    FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxProgramBytes, files));
  return WithContext(ParseProgram(bytes, ops), path);
}

absl::Status SaveProgramPair(const std::string& folder, const ProgramPair& programs,
                             ProgramFormat format, FileSystem& files) {
  SCULL_RETURN_IF_ERROR(files.MakeDirectories(folder));
  SCULL_RETURN_IF_ERROR(SaveMember(folder, "startup", programs.startup, format, files));
  return SaveMember(folder, "main", programs.main, format, files);
}

absl::StatusOr<ProgramPair> LoadProgramPair(const std::string& folder, const OpRegistry& ops,
                                            FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const FileInfo info, files.Stat(folder));
  if (info.kind != FileKind::kDirectory) {
    return InvalidArgument(folder, " is not a folder with a startup and a main program");
  }
  ProgramPair programs;
  SCULL_ASSIGN_OR_RETURN(programs.startup, LoadMember(folder, "startup", ops, files));
  SCULL_ASSIGN_OR_RETURN(programs.main, LoadMember(folder, "main", ops, files));
  return programs;
}

}  // namespace scull
