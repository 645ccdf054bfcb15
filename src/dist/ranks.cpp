// The ranks of a job: what the launcher has set up, and the collectives on host memory.
#include "dist/ranks.h"

#include <sched.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <thread>

#include "base/error.h"
#include "base/machine.h"
#include "base/strings.h"
#include "io/interruption.h"

namespace weft {
namespace {

ProcessGroup* world = nullptr;  // null in a job of one rank
int this_local_rank = 0;

// ---- The launcher

int number_in_environment(const char* name) {
  const char* const text = std::getenv(name);
  return text != nullptr ? parse_number<int>(text).value_or(0) : 0;
}

struct Launch {
  int rank = 0, world_size = 1;
};

// Slurm comes last, since mpirun may be running inside its step. A batch script is no step, and in the shell
// of `srun --pty` only one task runs.
Launch find_launch() {
  for (const auto& [size_name, rank_name] :
       {std::pair("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"), std::pair("PMI_SIZE", "PMI_RANK")}) {
    if (const int size = number_in_environment(size_name); size > 0)
      return {number_in_environment(rank_name), size};
  }
  const int tasks = number_in_environment("SLURM_STEP_NUM_TASKS");
  if (tasks < 1 || std::getenv("SLURM_PTY_PORT") != nullptr) return {};
  return {number_in_environment("SLURM_PROCID"), tasks};
}

// A launcher kills all ranks once one has exited, so the others give rank 0 time to print the reason.
[[noreturn]] void refuse_launch(const Launch& launch, std::string_view cause, std::string_view hint) {
  if (launch.rank > 0) {
    rank_context.is_silent = true;
    sleep(5);
  }
  throw UsageError("started as {} ranks, but {}; {}, or set WEFT_ALONE=1 if each is a run of its own",
                   launch.world_size, cause, hint);
}

// A launcher forwards SIGUSR1 without killing the ranks a second later, which leaves time for a checkpoint.
void treat_sigusr1_as_sigterm() {
  struct sigaction action {};
  action.sa_handler = [](int) { std::raise(SIGTERM); };
  action.sa_flags = SA_RESTART;
  sigaction(SIGUSR1, &action, nullptr);
}

// ---- CPU affinity

std::string process_status(pid_t process, std::string_view field) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  std::string word, value;
  while (status >> word && word != field) continue;
  status >> value;
  return value;
}

// Whether the process may run only on hardware threads of one core.
bool is_bound_to_one_core() {
  std::string siblings;
  std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", sched_getcpu())) >>
      siblings;
  const std::string allowed = process_status(getpid(), "Cpus_allowed_list:");
  return allowed == siblings || parse_number<int>(allowed).has_value();
}

// Open MPI 4 passes its placement options on as MCA variables. Open MPI 5 does not, so they show only in the
// launcher's command line, and only on the machine that runs mpirun.
bool user_chose_binding(pid_t launcher) {
  std::string options;
  std::getline(std::ifstream(fmt::format("/proc/{}/cmdline", launcher)), options);
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    if (text.starts_with("OMPI_MCA_") || text.starts_with("PRTE_MCA_"))
      options += text.substr(0, text.find('='));
  }
  constexpr std::array names = {"-bind-to",       "-map-by",        "-cpu-list", "-cpu-set",
                                "binding_policy", "mapping_policy", "cpu_list",  "cpu_set",
                                "cpus_per_rank",  "rankfile",       "rank_file"};
  return std::ranges::any_of(names,
                             [&](const char* name) { return options.find(name) != std::string::npos; });
}

// By default Open MPI 5 binds each rank to one core, and Open MPI 4 to one core or socket, where all its
// threads would have to run. This restores the launcher's affinity.
void undo_default_binding() {
  const bool is_bound = number_in_environment("OMPI_MCA_orte_bound_at_launch") != 0 ||
                        (number_in_environment("PRTE_LAUNCHED") != 0 && is_bound_to_one_core());
  if (!is_bound) return;
  // What the launcher starts leads a Unix process group, and may be a script around the tool.
  const pid_t launcher = parse_number<int>(process_status(getpgrp(), "PPid:")).value_or(0);
  if (cpu_set_t cores;
      !user_chose_binding(launcher) && sched_getaffinity(launcher, sizeof cores, &cores) == 0)
    sched_setaffinity(0, sizeof cores, &cores);
}

// Counts the ranks that share this one's machine, and those that share its cores.
void find_local_ranks() {
  struct Placement {
    std::array<char, 256> host{};
    cpu_set_t cores{};
  } own;
  gethostname(own.host.data(), own.host.size() - 1);
  sched_getaffinity(0, sizeof own.cores, &own.cores);
  std::vector<Placement> all = all_gather_object(own);
  for (int other = 0; other < world_size(); ++other) {
    if (other == rank() || all[other].host != own.host) continue;
    ++rank_context.local_world_size;
    if (other < rank()) ++this_local_rank;
    CPU_AND(&all[other].cores, &all[other].cores, &own.cores);
    if (CPU_COUNT(&all[other].cores) > 0) ++rank_context.ranks_on_cores;
  }
}

}  // namespace

void init_process_group(std::unique_ptr<ProcessGroup> (*init)()) {
  treat_sigusr1_as_sigterm();
  if (number_in_environment("WEFT_ALONE") != 0) return;
  const Launch launch = find_launch();
  if (launch.world_size == 1) return undo_default_binding();
  std::unique_ptr<ProcessGroup> group = init();
  if (!group) refuse_launch(launch, "this build has no MPI", "build it with 'make MPI=1'");
  if (group->size() != launch.world_size) {
    refuse_launch(
        launch, fmt::format("MPI sees {}", group->size()),
        "use the mpirun of the MPI that weft was built with, or srun with SLURM_MPI_TYPE=pmix for Open MPI "
        "and pmi2 for MPICH");
  }
  world = group.release();
  rank_context.is_silent = !is_first_rank();
  rank_context.refuses_pipes = true;
  undo_default_binding();
  find_local_ranks();
}

ProcessGroup* process_group() { return world; }
int rank() { return world != nullptr ? world->rank() : 0; }
int local_rank() { return this_local_rank; }
int world_size() { return world != nullptr ? world->size() : 1; }

std::string path_for_rank(const std::string& path) {
  return is_first_rank() || path.empty() ? path : "/dev/null";
}

Shard shard_of_rank(Index items, int which) {
  const Index each = items / world_size(), rest = items % world_size();
  return {which * each + std::min<Index>(which, rest), each + (which < rest ? 1 : 0)};
}

void barrier() {
  if (world != nullptr) world->barrier();
}

void all_gather_bytes(std::span<std::byte> all) {
  if (world != nullptr) world->all_gather(all, std::ssize(all) / world_size());
}

void broadcast_bytes(std::span<std::byte> bytes) {
  if (world != nullptr) world->broadcast(bytes);
}

bool any_rank(bool is_true) { return std::ranges::max(all_gather_object(int{is_true})) != 0; }

void require_same_in_all_ranks(std::string_view text, std::string_view what) {
  const std::vector<size_t> hashes = all_gather_object(std::hash<std::string_view>()(text));
  const auto odd = std::ranges::find_if(hashes, [&](size_t hash) { return hash != hashes[0]; });
  if (odd != hashes.end())
    throw Error(
        "rank {} differs from rank 0 in its {}; give all ranks the same command, files and build of weft",
        odd - hashes.begin(), what);
}

bool agree_on_signal() {
  if (!any_rank(Interruption::is_pending())) return false;
  if (!Interruption::is_pending()) std::raise(SIGTERM);
  return true;
}

void abort_after_signal(std::string_view message) {
  if (world == nullptr) return;
  barrier();
  if (is_first_rank()) world->abort(message, Interruption::exit_status());
  // The others give that abort time, but not for ever: it does not end them once Slurm is cancelling the job.
  std::this_thread::sleep_for(std::chrono::seconds(2));
}

}  // namespace weft
