// The words that start a command on several ranks of this machine.
#pragma once

#include "scull/framework/status.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {

inline constexpr bool kHasLauncher = sizeof(SCULL_MPIRUN) > 1;

// A hang ends at the time limit, with a status that no test expects.
inline Words Launcher(int ranks, const char* transport = "vader") {
  setenv("LSAN_OPTIONS", "detect_leaks=0", 1);  // Open MPI leaks.
  Words words = {SCULL_MPIRUN,
                 "--allow-run-as-root",

                 "--oversubscribe",
                 "--timeout",
                 "90",
                 "--bind-to",
                 "none",
                 "--mca",
                 "pml",
                 "ob1",
                 "--mca",
                 "btl",
                 Text("self,", transport),
                 "--mca",
                 "btl_tcp_if_include",
                 "lo",

                 "--mca",
                 "btl_vader_single_copy_mechanism",
                 "none",
                 "--mca",
                 "odls_base_sigkill_timeout",
                 "0",
                 "-n",
                 Text(ranks)};
  // Open MPI 5 refuses this, and its ranks reach their launcher over loopback anyway.
  static const bool is_older =
      Process({SCULL_MPIRUN, "--version"}).Wait().out.find(") 4.") != std::string::npos;
  if (is_older) words.insert(words.end(), {"--mca", "oob_tcp_if_include", "lo"});
  return words;
}

}  // namespace scull
