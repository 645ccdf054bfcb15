// Joining a job and leaving it.
#include "ranks/membership.h"

#include <sched.h>
#include <unistd.h>

#include <array>

#include "base/company.h"
#include "base/error.h"
#include "ranks/launcher.h"
#include "ranks/ranks.h"
#include "ranks/watch.h"
#include "ranks/witness.h"

namespace weft {
namespace {

// Neither is destroyed at exit, when the watch's thread may still be running.
Link* the_link = nullptr;
Watch* the_watch = nullptr;
int place_on_machine = 0;

struct Seat {
  std::array<char, 256> machine{};
  cpu_set_t cores{};
};

void share_machine() {
  undo_default_binding();
  Seat own;
  gethostname(own.machine.data(), own.machine.size() - 1);
  sched_getaffinity(0, sizeof own.cores, &own.cores);
  std::vector<Seat> seats = gather(own);
  for (int other = 0; other < rank_count(); ++other) {
    if (other == rank() || seats[other].machine != own.machine) continue;
    ++company.on_machine;
    if (other < rank()) ++place_on_machine;
    CPU_AND(&seats[other].cores, &seats[other].cores, &own.cores);
    if (CPU_COUNT(&seats[other].cores) > 0) ++company.on_cores;
  }
}

// A launcher kills all once one has failed, so the others give the first rank time to say why.
[[noreturn]] void refuse_launch(const Launch& launch, std::string_view cause, std::string_view cure) {
  if (launch.rank > 0) {
    company.is_silent = true;
    sleep(5);
  }
  throw UsageError("started as {} ranks, but {}; {}, or set WEFT_ALONE=1 if each is a run of its own",
                   launch.count, cause, cure);
}

}  // namespace

int rank() { return the_link != nullptr ? the_link->rank() : 0; }
int rank_count() { return the_link != nullptr ? the_link->count() : 1; }
int rank_on_machine() { return place_on_machine; }
Link& link_to_ranks() { return *the_link; }

void join_ranks(std::unique_ptr<Link> (*open)()) {
  take_sigusr1_as_sigterm();
  const Launch launch = find_launch();
  if (launch.count == 1) return undo_default_binding();
  if (launch.rank == 0) start_witness(report_of_death("a rank"));
  std::unique_ptr<Link> link = open();
  if (!link) refuse_launch(launch, "this build has no MPI", "build it with 'make MPI=1'");
  if (link->count() != launch.count) {
    refuse_launch(launch, fmt::format("MPI sees {}", link->count()),
                  "use the mpirun of the MPI that weft was built with, or srun --mpi=pmix");
  }
  the_link = link.release();
  the_watch = new Watch(*the_link);
  company.is_silent = !is_first_rank();
  company.refuses_pipes = true;
  share_machine();
}

void leave_ranks() {
  if (the_link == nullptr) return;
  wait_for_ranks();  // the first may yet fail to write
  dismiss_witness();
  the_watch->stop();
  the_link->close();
}

void fail_ranks(std::string_view message, int status) { the_watch->fail(message, status); }

}  // namespace weft
