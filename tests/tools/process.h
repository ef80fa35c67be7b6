// Runs a program as a user would.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "scull/tests/support/temp_dir.h"

namespace scull {

struct Outcome {
  int status = -1;  // Stays -1 if a signal ended the process.
  std::string out;
  std::string err;
  double peak_megabytes = 0;  // Of resident memory.
};

// Wait must be called once.
class Process {
 public:
  // Standard error goes to `terminal`, if that names one.
  explicit Process(std::vector<std::string> words, const std::string& terminal = "") {
    const std::string out = streams_.Write("out", ""), err = streams_.Write("err", "");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO,
                                     (terminal.empty() ? err : terminal).c_str(),
                                     O_WRONLY | O_NOCTTY, 0);
    std::vector<char*> argv(words.size() + 1);
    for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
    EXPECT_EQ(posix_spawn(&id_, argv[0], &actions, nullptr, argv.data(), environ), 0) << words[0];
    posix_spawn_file_actions_destroy(&actions);
  }

  void Signal(int signal) const {
    if (id_ > 0) kill(id_, signal);
  }

  std::string OutputSoFar() const { return FileContents(streams_.Path("out")); }

  Outcome Wait() const {
    int status = 0;
    rusage usage{};
    if (id_ <= 0 || wait4(id_, &status, 0, &usage) != id_) return {};
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, FileContents(streams_.Path("out")),
            FileContents(streams_.Path("err")), static_cast<double>(usage.ru_maxrss) / 1024};
  }

 private:
  TempDir streams_;
  pid_t id_ = 0;
};

}  // namespace scull
