// What the first of three ranks says when the launcher signals it.
#include "ranks/watch.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <deque>

namespace weft {
namespace {

enum class Peer { answers, is_dead, makes_mpi_hang };

class LinkToPeers final : public Link {
 public:
  LinkToPeers(Peer second, Peer third) : peers_{second, third} {}

  int rank() const override { return 0; }
  int count() const override { return 3; }
  std::unique_ptr<Shipment> ship() override { return nullptr; }
  void close() override {}

  void post(int to, std::string /*text*/) override {
    const Peer peer = peers_.at(to - 1);
    if (peer == Peer::answers) answers_.push_back({to, "!"});
    if (peer == Peer::makes_mpi_hang) sleep(60);
  }

  std::optional<Notice> take_notice() override {
    if (answers_.empty()) return std::nullopt;
    const Notice first = answers_.front();
    answers_.pop_front();
    return first;
  }

 private:
  std::array<Peer, 2> peers_;
  std::deque<Notice> answers_;
};

void get_signal(Peer second, Peer third) {
  LinkToPeers link(second, third);
  const Watch watch(link);
  std::raise(SIGTERM);
  sleep(20);
  _exit(0);
}

class WatchDeathTest : public testing::Test {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  static void expect_end(Peer second, Peer third, const char* pattern) {
    EXPECT_EXIT(get_signal(second, third), testing::KilledBySignal(SIGTERM), pattern);
  }
};

TEST_F(WatchDeathTest, SaysNothingIfAllAnswer) { expect_end(Peer::answers, Peer::answers, "^$"); }

TEST_F(WatchDeathTest, NamesARankOnlyIfNoOtherIsSilent) {
  expect_end(Peer::answers, Peer::is_dead, "^weft: rank 2 has died[^\n]*\n$");
  expect_end(Peer::is_dead, Peer::is_dead, "^weft: a rank has died[^\n]*\n$");
}

TEST_F(WatchDeathTest, SpeaksAndEndsThoughMpiHangs) {
  expect_end(Peer::makes_mpi_hang, Peer::answers, "^weft: a rank has died[^\n]*\n$");
}

}  // namespace
}  // namespace weft
