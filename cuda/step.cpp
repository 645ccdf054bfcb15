// Side streams, and steps captured as CUDA graphs.
#include "backend/step.h"

#include <algorithm>
#include <deque>
#include <map>

#include "runtime.h"

namespace weft {
namespace {

// The streams form a tree, so that work which may overlap never shares one. They last as long as the process.
struct Stream {
  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
  std::vector<int> children;
  bool is_in_use = false;
  bool is_background = false;  // whether its blocks start only when no others wait
};

std::deque<Stream> streams;
int current = 0;
std::vector<int> unjoined;  // of fork_stream

// Returns the new stream's number.
int make_stream(bool is_background) {
  Stream made;
  made.is_background = is_background;
  const unsigned flags = streams.empty() ? cudaStreamDefault : cudaStreamNonBlocking;
  const int priority = is_background ? 0 : -1;  // CUDA runs lower numbers first
  check(cudaStreamCreateWithPriority(&made.stream, flags, priority), "creating a stream");
  check(cudaEventCreateWithFlags(&made.event, cudaEventDisableTiming), "creating a stream");
  streams.push_back(made);
  return static_cast<int>(streams.size()) - 1;
}

// The root, number 0, is made on first use.
Stream& stream_at(int number) {
  if (streams.empty()) make_stream(/*is_background=*/false);
  return streams[number];
}

void make_wait(int waiter, int awaited) {
  check(cudaEventRecord(stream_at(awaited).event, stream_at(awaited).stream), "synchronising streams");
  check(cudaStreamWaitEvent(stream_at(waiter).stream, stream_at(awaited).event), "synchronising streams");
}

// Returns a side stream that waits for all work on the current one. A step takes the same streams each time,
// so their cuBLAS handles exist before it is captured.
int fork_child(bool is_background) {
  std::vector<int>& children = stream_at(current).children;
  auto free = std::ranges::find_if(children, [&](int each) {
    return !stream_at(each).is_in_use && stream_at(each).is_background == is_background;
  });
  if (free == children.end()) free = children.insert(free, make_stream(is_background));
  stream_at(*free).is_in_use = true;
  make_wait(*free, current);
  return *free;
}

void run_on(int child, const std::function<void()>& body) {
  struct Restore {
    int parent;
    ~Restore() { current = parent; }
  } const restore{std::exchange(current, child)};
  body();
}

void join_child(int child) {
  make_wait(current, child);
  stream_at(child).is_in_use = false;
}

struct DestroyGraph {
  void operator()(cudaGraphExec_t graph) const { cudaGraphExecDestroy(graph); }
};
using Graph = std::unique_ptr<CUgraphExec_st, DestroyGraph>;

Graph capture(const std::function<void()>& body) {
  constexpr std::string_view action = "capturing a CUDA graph";
  constexpr Index unused_bytes = 16;
  static void* const unused = device_allocate(unused_bytes, "CUDA graphs");
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal), action);
  device_zero(unused, unused_bytes);  // a graph starts sooner from one root than from several
  body();
  check(cudaStreamEndCapture(stream(), &graph), action);
  check(cudaGraphInstantiate(&runnable, graph, cudaGraphInstantiateFlagUseNodePriority), action);
  cudaGraphDestroy(graph);
  return Graph(runnable);
}

}  // namespace

cudaStream_t stream() { return stream_at(current).stream; }
int stream_number() { return current; }

void fork_join(const std::function<void()>& first, const std::function<void()>& second) {
  const int child = fork_child(stream_at(current).is_background);
  first();
  run_on(child, second);
  join_child(child);
}

void fork_stream(const std::function<void()>& body) {
  run_on(unjoined.emplace_back(fork_child(/*is_background=*/true)), body);
}

void join_streams() {
  for (const int child : std::exchange(unjoined, {})) join_child(child);
}

struct GraphCache::Graphs {
  std::map<Index, Graph> of_shape;  // empty for a shape that has run only once
  Index graphs = 0;
  Index allocations = 0, frees = 0;  // of the process, when the body last ran eagerly
  Index checked_frees = 0;

  // A graph holds addresses, so all are dropped when memory that the body may use is freed. What a validation
  // allocates and frees between two steps does not count.
  void drop_if_stale() {
    if (std::exchange(checked_frees, frees_so_far()) != frees_so_far() &&
        frees_among_first(allocations) != frees)
      *this = {};
  }
};

GraphCache::GraphCache(std::function<void()> body)
    : body_(std::move(body)), graphs_(std::make_unique<Graphs>()) {}
GraphCache::~GraphCache() = default;

// The first call of a shape runs eagerly: it allocates memory and loads kernels, which a capture cannot do.
void GraphCache::operator()(Index shape) {
  constexpr Index most_graphs = 256;  // each takes megabytes, and the common shapes come first
  graphs_->drop_if_stale();
  const auto [found, is_new] = graphs_->of_shape.try_emplace(shape);
  if (!is_new && !found->second && graphs_->graphs++ < most_graphs) found->second = capture(body_);
  if (found->second) return check(cudaGraphLaunch(found->second.get(), stream()), "launching a CUDA graph");
  body_();
  graphs_->drop_if_stale();
  graphs_->allocations = allocations_so_far();
  graphs_->frees = frees_so_far();
}

}  // namespace weft
