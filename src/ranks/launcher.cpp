// What mpirun or srun has done to this process.
#include "ranks/launcher.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>
#include <utility>

#include "base/numbers.h"

namespace weft {
namespace {

int number_in_environment(const char* name) {
  const char* const text = std::getenv(name);
  return text != nullptr ? parse_number<int>(text).value_or(0) : 0;
}

bool is_alone() { return number_in_environment("WEFT_ALONE") != 0; }

// Open MPI makes what it starts the leader of a process group, though that may be a script around the tool.
pid_t launcher_process() {
  std::ifstream status(fmt::format("/proc/{}/status", getpgrp()));
  pid_t parent = 0;
  for (std::string word; status >> word && word != "PPid:";) continue;
  status >> parent;
  return parent;
}

}  // namespace

// Slurm comes last, for mpirun may be running inside its step. A batch script is no step, and in the shell
// of `srun --pty` only one task runs.
Launch find_launch() {
  if (is_alone()) return {};
  for (const auto& [count_name, rank_name] :
       {std::pair("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"), std::pair("PMI_SIZE", "PMI_RANK")}) {
    if (const int count = number_in_environment(count_name); count > 0)
      return {number_in_environment(rank_name), count};
  }
  const int tasks = number_in_environment("SLURM_STEP_NUM_TASKS");
  if (tasks < 1 || std::getenv("SLURM_PTY_PORT") != nullptr) return {};
  return {number_in_environment("SLURM_PROCID"), tasks};
}

void undo_default_binding() {
  if (is_alone() || number_in_environment("OMPI_MCA_orte_bound_at_launch") == 0) return;
  for (const char* choice :
       {"hwloc_base_binding_policy", "hwloc_base_cpu_list", "hwloc_base_cpu_set", "rmaps_base_mapping_policy",
        "rmaps_base_cpus_per_rank", "orte_rankfile", "rmaps_rank_file_path"}) {
    if (std::getenv(fmt::format("OMPI_MCA_{}", choice).c_str()) != nullptr) return;
  }
  if (cpu_set_t cores; sched_getaffinity(launcher_process(), sizeof cores, &cores) == 0)
    sched_setaffinity(0, sizeof cores, &cores);
}

}  // namespace weft
