// The link over MPI.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/stopwatch.h"
#include "ranks/link.h"

namespace weft {
namespace {

constexpr int shipment_tag = 0, notice_tag = 1;

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> cause{};
  int length = 0;
  MPI_Error_string(status, cause.data(), &length);
  throw Error("the ranks cannot reach each other: {}; check the network, and run the command again",
              cause.data());
}

class MpiShipment final : public Shipment {
 public:
  void send(int to, std::span<const std::byte> bytes) override { begin(MPI_Isend, to, bytes); }
  void receive(int from, std::span<std::byte> bytes) override { begin(MPI_Irecv, from, bytes); }

  // MPI's own wait would keep a core busy for as long as another rank reads or writes a file.
  void wait() override {
    constexpr double eager_seconds = 0.05;
    for (const Stopwatch clock; !is_done();) {
      if (clock.seconds() < eager_seconds) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(50));
      }
    }
    requests_.clear();
  }

 private:
  // MPI counts in 32 bits.
  template <class Call, class Byte>
  void begin(Call call, int peer, std::span<Byte> bytes) {
    constexpr size_t most = size_t{1} << 30;
    for (size_t at = 0; at < bytes.size(); at += most) {
      check(call(bytes.data() + at, static_cast<int>(std::min(most, bytes.size() - at)), MPI_BYTE, peer,
                 shipment_tag, MPI_COMM_WORLD, &requests_.emplace_back()));
    }
  }

  // Each test moves only a little of a long transfer on, so there are many between two pauses.
  bool is_done() {
    int done = 0;
    for (int tests = 0; tests < 16 && done == 0; ++tests)
      check(MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done, MPI_STATUSES_IGNORE));
    return done != 0;
  }

  std::vector<MPI_Request> requests_;
};

class MpiLink final : public Link {
 public:
  MpiLink() {
    int level = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level));
    if (level < MPI_THREAD_MULTIPLE)
      throw Error("this MPI does not support threads; build with one that has MPI_THREAD_MULTIPLE");
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    check(MPI_Comm_rank(MPI_COMM_WORLD, &rank_));
    check(MPI_Comm_size(MPI_COMM_WORLD, &count_));
  }

  int rank() const override { return rank_; }
  int count() const override { return count_; }
  std::unique_ptr<Shipment> ship() override { return std::make_unique<MpiShipment>(); }

  // Notices are sent when something is wrong already, so one that fails is left at that.
  void post(int to, std::string text) override {
    const std::lock_guard lock(mutex_);
    const std::string& kept = posted_.emplace_back(std::move(text));
    MPI_Request request = MPI_REQUEST_NULL;
    if (MPI_Isend(kept.data(), static_cast<int>(kept.size()), MPI_CHAR, to, notice_tag, MPI_COMM_WORLD,
                  &request) == MPI_SUCCESS)
      MPI_Request_free(&request);
  }

  // A probe that finds nothing also fetches what has come, so it is worth a few more.
  std::optional<Notice> take_notice() override {
    int is_there = 0, size = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status{};
    for (int probes = 0; probes < 16 && is_there == 0; ++probes)
      MPI_Improbe(MPI_ANY_SOURCE, notice_tag, MPI_COMM_WORLD, &is_there, &message, &status);
    if (is_there == 0) return std::nullopt;
    MPI_Get_count(&status, MPI_CHAR, &size);
    Notice notice{status.MPI_SOURCE, std::string(size, ' ')};
    MPI_Mrecv(notice.text.data(), size, MPI_CHAR, &message, MPI_STATUS_IGNORE);
    return notice;
  }

  void close() override { MPI_Finalize(); }

 private:
  int rank_ = 0, count_ = 1;
  std::mutex mutex_;
  std::deque<std::string> posted_;
};

}  // namespace

bool has_mpi() { return true; }
std::unique_ptr<Link> open_link() { return std::make_unique<MpiLink>(); }

}  // namespace weft
