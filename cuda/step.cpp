// Streams, and steps recorded as CUDA graphs.
#include "compute/step.h"

#include <deque>
#include <utility>

#include "check.h"
#include "streams.h"

namespace weft {
namespace {

// They last as long as the process.
struct Queue {
  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
};

std::deque<Queue> queues;
int present = 0, in_use = 1;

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

// Holds a second stream for as long as it lives.
struct Branch {
  const int trunk = present, own = in_use++;
  ~Branch() {
    present = trunk;
    --in_use;
  }
};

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

struct Replay::Recording {
  cudaGraphExec_t graph = nullptr;
};

Replay::Replay(std::function<void()> body) : body_(std::move(body)) {}

Replay::~Replay() {
  if (recording_ && recording_->graph != nullptr) cudaGraphExecDestroy(recording_->graph);
}

// The first call runs plainly: it takes memory and loads kernels, which a recording cannot do.
void Replay::operator()() {
  if (!recording_) {
    body_();
    recording_ = std::make_unique<Recording>();
    return;
  }
  if (recording_->graph == nullptr) {
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal), "recording a step");
    body_();
    check(cudaStreamEndCapture(stream(), &graph), "recording a step");
    check(cudaGraphInstantiate(&recording_->graph, graph), "recording a step");
    cudaGraphDestroy(graph);
  }
  check(cudaGraphLaunch(recording_->graph, stream()), "running a step");
}

}  // namespace weft
