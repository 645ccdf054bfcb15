// The one pool of threads.
#include "base/threads.h"

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/machine.h"
#include "base/stopwatch.h"

namespace weft {
namespace {

using Body = std::function<void(Index, int)>;

class Job {
 public:
  Job(Index count, const Body& body) : count_(count), body_(body) {}

  void work(int worker) {
    try {
      for (Index item = next_++; item < count_; item = next_++) body_(item, worker);
    } catch (...) {
      next_ = count_;
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void throw_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  const Index count_;
  const Body& body_;
  std::atomic<Index> next_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

// A step of a network is hundreds of short jobs, and waking a thread for each would take as long as many of
// them. So a thread looks for a little while before it sleeps, and lets any other that wants its core have
// it.
template <class Condition>
bool linger_until(const Condition& holds) {
  constexpr double seconds = 2e-4;
  for (const Stopwatch clock; !holds(); std::this_thread::yield()) {
    if (clock.seconds() > seconds) return false;
  }
  return true;
}

void take(std::unique_lock<std::mutex>& lock) {
  if (!linger_until([&] { return lock.try_lock(); })) lock.lock();
}

// The caller is worker 0. It waits only for helpers that joined in, never for one that is still asleep.
class Pool {
 public:
  explicit Pool(int size) {
    try {
      for (int worker = 1; worker < size; ++worker) helpers_.emplace_back([this, worker] { serve(worker); });
    } catch (const std::system_error& failure) {
      close();
      throw Error("cannot start {} threads: {}; ask for fewer", size, system_message(failure.code().value()));
    }
  }
  ~Pool() { close(); }

  void run(Job& job) {
    std::unique_lock lock(mutex_, std::defer_lock);
    take(lock);
    job_ = &job;
    ++round_;
    lock.unlock();
    posted_.notify_all();
    job.work(0);
    linger_until([&] { return working_ == 0; });
    take(lock);
    job_ = nullptr;
    finished_.wait(lock, [&] { return working_ == 0; });
  }

 private:
  void serve(int worker) {
    std::unique_lock lock(mutex_);
    for (Index seen = 0;;) {
      posted_.wait(lock, [&] { return closed_ || (job_ != nullptr && round_ != seen); });
      if (closed_) return;
      seen = round_;
      Job& job = *job_;
      ++working_;
      lock.unlock();
      job.work(worker);
      take(lock);
      if (--working_ == 0) finished_.notify_one();
      lock.unlock();
      linger_until([&] { return round_ != seen; });
      take(lock);
    }
  }

  void close() {
    std::unique_lock lock(mutex_);
    closed_ = true;
    lock.unlock();
    posted_.notify_all();
    for (std::thread& helper : helpers_) helper.join();
  }

  std::mutex mutex_;
  std::condition_variable posted_, finished_;
  Job* job_ = nullptr;
  std::atomic<Index> round_ = 0;  // both change only under the mutex
  std::atomic<int> working_ = 0;
  bool closed_ = false;
  std::vector<std::thread> helpers_;
};

int chosen_count = 0;
std::unique_ptr<Pool> pool;
std::atomic<bool> pool_is_taken = false;

// Holds the pool, if it was free, for as long as it lives.
struct PoolClaim {
  const bool granted = !pool_is_taken.exchange(true);
  ~PoolClaim() {
    if (granted) pool_is_taken = false;
  }
};

}  // namespace

void set_thread_count(int count) {
  if (count != thread_count()) pool.reset();
  chosen_count = count;
}

int thread_count() { return chosen_count > 0 ? chosen_count : usable_cores(); }

void parallel_for(Index count, const Body& body) {
  Job job(count, body);
  if (const PoolClaim claim; claim.granted && count > 1) {
    if (!pool) pool = std::make_unique<Pool>(thread_count());
    pool->run(job);
  } else {
    job.work(0);
  }
  job.throw_failure();
}

}  // namespace weft
