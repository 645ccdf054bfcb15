// Streams, and steps recorded as CUDA graphs.
#include "compute/step.h"

#include <deque>
#include <map>
#include <utility>

#include "check.h"
#include "streams.h"

namespace weft {
namespace {

// The streams form a tree, so that work which may overlap never shares one. They last as long as the process.
struct Queue {
  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
  std::vector<int> branches;
  size_t branches_in_use = 0;
};

std::deque<Queue> queues;
int present = 0;

Queue& queue(int number) {
  while (std::ssize(queues) <= number) {
    Queue made;
    check(cudaStreamCreateWithFlags(&made.stream, queues.empty() ? cudaStreamDefault : cudaStreamNonBlocking),
          "making a stream");
    check(cudaEventCreateWithFlags(&made.event, cudaEventDisableTiming), "making a stream");
    queues.push_back(made);
  }
  return queues[number];
}

void make_wait(int waiter, int awaited) {
  check(cudaEventRecord(queue(awaited).event, queue(awaited).stream), "ordering its streams");
  check(cudaStreamWaitEvent(queue(waiter).stream, queue(awaited).event), "ordering its streams");
}

int take_branch(Queue& trunk) {
  if (trunk.branches_in_use == trunk.branches.size()) {
    trunk.branches.push_back(static_cast<int>(queues.size()));
    queue(trunk.branches.back());
  }
  return trunk.branches[trunk.branches_in_use++];
}

// Holds a second stream for as long as it lives.
struct Branch {
  const int trunk = present, own = take_branch(queue(trunk));
  ~Branch() {
    present = trunk;
    --queues[trunk].branches_in_use;
  }
};

struct DestroyGraph {
  void operator()(cudaGraphExec_t graph) const { cudaGraphExecDestroy(graph); }
};
using Graph = std::unique_ptr<CUgraphExec_st, DestroyGraph>;

Graph record(const std::function<void()>& body) {
  constexpr std::string_view step = "recording a step";
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal), step);
  body();
  check(cudaStreamEndCapture(stream(), &graph), step);
  check(cudaGraphInstantiate(&runnable, graph), step);
  cudaGraphDestroy(graph);
  return Graph(runnable);
}

}  // namespace

cudaStream_t stream() { return queue(present).stream; }
int stream_number() { return present; }

void side_by_side(const std::function<void()>& first, const std::function<void()>& second) {
  const Branch branch;
  make_wait(branch.own, branch.trunk);
  first();
  present = branch.own;
  second();
  make_wait(branch.trunk, branch.own);
}

struct Replay::Recordings {
  std::map<Index, Graph> of_shape;  // empty for a shape that has run only once
  Index graphs = 0, frees = 0;
};

Replay::Replay(std::function<void()> body)
    : body_(std::move(body)), recordings_(std::make_unique<Recordings>()) {}
Replay::~Replay() = default;

// The first call of a shape runs plainly: it takes memory and loads kernels, which a recording cannot do.
// A graph holds addresses, so none outlives memory that was given back.
void Replay::operator()(Index shape) {
  constexpr Index most_graphs = 256;  // each takes megabytes, and the common shapes come first
  if (recordings_->frees != frees_so_far()) *recordings_ = {{}, 0, frees_so_far()};
  const auto [found, is_new] = recordings_->of_shape.try_emplace(shape);
  if (!is_new && !found->second && recordings_->graphs++ < most_graphs) found->second = record(body_);
  if (!found->second) return body_();
  check(cudaGraphLaunch(found->second.get(), stream()), "running a step");
}

}  // namespace weft
