// The words that start a command on several ranks of this machine.
#pragma once

#include "scull/framework/status.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {

inline constexpr bool kHasLauncher = sizeof(SCULL_MPIRUN) > 1;

// A hang ends at the time limit, with a status that no test expects.
inline Words Launcher(int ranks, const char* transport = "vader") {
  return {SCULL_MPIRUN,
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
          "oob_tcp_if_include",
          "lo",
          "--mca",
          "btl_vader_single_copy_mechanism",
          "none",
          "--mca",
          "odls_base_sigkill_timeout",
          "0",
          "-n",
          Text(ranks)};
}

}  // namespace scull
