// Launches the real tools as several ranks, which talk only within this machine.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "ranks/link.h"
#include "support/shell.h"

namespace weft {

// What goes before a command. The transport is "vader", which is shared memory, or "tcp".
inline std::string on_ranks(int count, std::string_view transport = "vader") {
  return fmt::format(
      "NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 mpirun -np {} --allow-run-as-root --oversubscribe --mca pml "
      "ob1 "
      "--mca btl self,{} --mca osc ^ucx --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo "
      "--mca mpi_yield_when_idle 1 ",
      count, transport);
}

// The lines that are weft's own and not the launcher's, progress aside.
inline std::vector<std::string> said_by_weft(const std::string& err) {
  std::vector<std::string> lines = split_lines(err);
  std::erase_if(lines, [](const std::string& line) {
    return !line.starts_with("weft-") || line.find("/s, ") != std::string::npos;
  });
  return lines;
}

}  // namespace weft

// Name the suite of such a test Ranks..., for those are what CI runs with MPI=1.
#define SKIP_WITHOUT_MPI() \
  if (!weft::has_mpi()) GTEST_SKIP() << "this build has no MPI"
