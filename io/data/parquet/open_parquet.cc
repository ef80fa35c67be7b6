// Opens a Parquet file as a RowSource. Apache Arrow reads it, in a program of its own that writes
// the table as CSV (program/main.cc). Arrow cannot be loaded into this process, because it usually
// comes from conda-forge and needs a newer C++ runtime, Abseil and protobuf than those that Scull
// links.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

#include "scull/executor/chip/plugin_folders.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/data/parquet/protocol.h"
#include "scull/io/data/tables/table_formats.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

absl::StatusOr<std::string> FindProgram(const std::string& table) {
  for (const std::string& folder : PluginFolders()) {
    const std::string path = JoinPath(folder, kParquetProgram);
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return absl::UnimplementedError(
      Text(table, " is Parquet, and this Scull has no ", kParquetProgram,
           "; run './dev build parquet', or install Apache Arrow's libparquet and build again with "
           "SCULL_WITH_PARQUET=ON, or save the table as CSV"));
}

absl::Status SystemError(std::string_view action, int code) {
  return absl::UnavailableError(
      Text("cannot ", action, " ", kParquetProgram, ": ", std::generic_category().message(code)));
}

// The program cannot open the user's path itself, since that may be in any FileSystem.
absl::StatusOr<std::unique_ptr<TemporaryFile>> CopyOf(const TableFile& file) {
  constexpr uint64_t kCopiedAtOnce = uint64_t{1} << 20;
  SCULL_ASSIGN_OR_RETURN(std::unique_ptr<TemporaryFile> copy, TemporaryFile::Create());
  for (uint64_t offset = 0; offset < file.bytes->size(); offset += kCopiedAtOnce) {
    SCULL_ASSIGN_OR_RETURN(const std::string piece, file.Read(offset, kCopiedAtOnce));
    SCULL_RETURN_IF_ERROR(copy->Append(piece));
  }
  return copy;
}

// A running program whose output is read through a pipe. Destroying it ends the program.
class ChildProcess {
 public:
  ChildProcess() = default;
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() {
    if (output_ >= 0) close(output_);
    if (id_ == 0) return;
    if (!has_closed_output_) kill(id_, SIGKILL);
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  absl::Status Start(std::string program, std::string argument, int input, int errors) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return SystemError("start", errno);
    output_ = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    char* const words[] = {program.data(), argument.data(), nullptr};
    pid_t id = 0;
    const int error = posix_spawn(&id, program.c_str(), &actions, nullptr, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0) return SystemError("start", error);
    id_ = id;
    return {};
  }

  // Some more of its output; empty at the end.
  absl::StatusOr<std::string> Read() {
    std::string piece(kPieceBytes, '\0');
    ssize_t count = -1;
    while (count < 0) {
      count = read(output_, piece.data(), piece.size());
      if (count < 0 && errno != EINTR) return SystemError("read from", errno);
    }
    has_closed_output_ = count == 0;
    piece.resize(count);
    return piece;
  }

 private:
  pid_t id_ = 0;
  int output_ = -1;
  bool has_closed_output_ = false;
};

absl::Status SpoolOutput(const std::string& program, const TableFile& file,
                         const TemporaryFile& errors) {
  SCULL_ASSIGN_OR_RETURN(const auto input, CopyOf(file));
  const uint64_t start = file.spool->size(), limit = UnpackedLimit(file.bytes->size());
  ChildProcess child;
  SCULL_RETURN_IF_ERROR(
      child.Start(program, Text(limit), input->descriptor(), errors.descriptor()));
  for (;;) {
    SCULL_ASSIGN_OR_RETURN(const std::string piece, child.Read());
    if (piece.empty()) return {};
    SCULL_RETURN_IF_ERROR(file.spool->Append(piece));
    if (file.spool->size() - start > limit) return UnpacksTooFar(file.name);
  }
}

// The program's outcome is told by its last words, since a host that ignores SIGCHLD gets no exit
// status.
absl::Status OutcomeIn(const TemporaryFile& errors, const std::string& table) {
  constexpr uint64_t kLongestShown = 300;
  std::string words(std::min(errors.size(), kPieceBytes), '\0');
  SCULL_RETURN_IF_ERROR(
      errors.ReadAt(errors.size() - words.size(), std::as_writable_bytes(std::span(words))));
  if (words.ends_with(kParquetDone)) return {};
  if (words.ends_with(kParquetTooLarge)) return UnpacksTooFar(table);
  words.resize(std::min<size_t>(words.find('\n'), ValidUtf8Length(words.substr(0, kLongestShown))));
  return Damaged(table, ": cannot read it as Parquet: ",
                 words.empty() ? Text(kParquetProgram, " was ended by a signal") : words);
}

}  // namespace

absl::StatusOr<RowSource> OpenParquet(const TableFile& file) {
  SCULL_ASSIGN_OR_RETURN(const std::string program, FindProgram(file.name));
  SCULL_ASSIGN_OR_RETURN(const auto errors, TemporaryFile::Create());
  const uint64_t start = file.spool->size();
  SCULL_RETURN_IF_ERROR(SpoolOutput(program, file, *errors));
  SCULL_RETURN_IF_ERROR(OutcomeIn(*errors, file.name));
  return OpenExactCsv(file.Spooled(start));
}

}  // namespace scull
