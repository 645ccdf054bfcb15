// What one of three ranks does when the launcher signals it.
#include "ranks/watch.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <deque>

namespace weft {
namespace {

enum class Peer { answers, answers_after_our_stall, is_dead, hangs_sending, hangs_receiving };

// Stops the whole process, as swapping or a quota of CPU time might.
void stall() {
  const pid_t self = getpid();
  if (fork() == 0) {
    usleep(100'000);
    kill(self, SIGSTOP);
    sleep(1);
    kill(self, SIGCONT);
    _exit(0);
  }
  usleep(150'000);
}

class LinkToPeers final : public Link {
 public:
  LinkToPeers(Peer second, Peer third, int own) : peers_{second, third}, own_(own) {}

  int rank() const override { return own_; }
  int count() const override { return 3; }
  std::unique_ptr<Shipment> ship() override { return nullptr; }
  void close() override {}

  void post(int to, std::string /*text*/) override {
    const Peer peer = peers_.at(to - 1);
    if (peer == Peer::hangs_sending) sleep(60);
    if (peer == Peer::answers_after_our_stall) stall();
    if (peer != Peer::is_dead) answers_.push_back({to, "!"});
  }

  std::optional<Notice> take_notice() override {
    if (peers_[0] == Peer::hangs_receiving) sleep(60);
    if (answers_.empty()) return std::nullopt;
    const Notice first = answers_.front();
    answers_.pop_front();
    return first;
  }

 private:
  std::array<Peer, 2> peers_;
  int own_;
  std::deque<Notice> answers_;
};

void get_signal(Peer second, Peer third, int own) {
  LinkToPeers link(second, third, own);
  const Watch watch(link);
  std::raise(SIGTERM);
  sleep(20);
  _exit(0);
}

class WatchDeathTest : public testing::Test {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  static void expect_end(Peer second, Peer third, const char* pattern, int own = 0) {
    EXPECT_EXIT(get_signal(second, third, own), testing::KilledBySignal(SIGTERM), pattern);
  }
};

TEST_F(WatchDeathTest, SaysNothingIfAllAnswer) {
  expect_end(Peer::answers, Peer::answers, "^$");
  expect_end(Peer::answers_after_our_stall, Peer::answers, "^$");
}

TEST_F(WatchDeathTest, NamesARankOnlyIfNoOtherIsSilent) {
  expect_end(Peer::answers, Peer::is_dead, "^weft: rank 2 has died[^\n]*\n$");
  expect_end(Peer::is_dead, Peer::is_dead, "^weft: a rank has died[^\n]*\n$");
}

TEST_F(WatchDeathTest, SpeaksAndEndsThoughMpiHangs) {
  for (const Peer second : {Peer::hangs_sending, Peer::hangs_receiving})
    expect_end(second, Peer::answers, "^weft: a rank has died[^\n]*\n$");
}

TEST_F(WatchDeathTest, LeavesTheFirstRankASecondToSpeak) {
  const Stopwatch clock;
  expect_end(Peer::answers, Peer::is_dead, "^$", 1);
  EXPECT_GE(clock.seconds(), 1);
}

}  // namespace
}  // namespace weft
