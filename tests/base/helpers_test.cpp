// Numbers and threads.
#include <atomic>

#include "base/error.h"
#include "base/machine.h"
#include "base/strings.h"
#include "base/threads.h"
#include "base/unicode.h"
#include "support/files.h"

namespace weft {
namespace {

TEST(Numbers, AreDecimalWholeAndFinite) {
  EXPECT_EQ(parse_number<int>("010"), 10);
  EXPECT_EQ(parse_number<double>("+1e-4"), 1e-4);
  EXPECT_FALSE(parse_number<unsigned>("-1"));
  for (const char* text : {"", "5x", " 5", "1.5", "3000000000", "+-1"})
    EXPECT_FALSE(parse_number<int>(text)) << text;
  for (const char* text : {"nan", "inf", "0,5", "1e999"}) EXPECT_FALSE(parse_number<double>(text)) << text;
}

TEST(Numbers, OfBytesTakeUnits) {
  EXPECT_EQ(parse_bytes("4G"), Index{4} << 30);
  EXPECT_EQ(parse_bytes("1.5mb"), 3 << 19);
  EXPECT_EQ(parse_bytes("100"), 100);
  for (const char* text : {"G", "4X", "-1G", "0", "99999999T"}) EXPECT_FALSE(parse_bytes(text)) << text;
}

TEST(Numbers, AreShownForPeople) {
  EXPECT_EQ(show_count(8807790), "8,807,790");
  EXPECT_EQ(show_count(-100), "-100");
  EXPECT_EQ(show_si(999700), "1 M");
  EXPECT_EQ(show_bytes(3 << 19), "1.5 MB");
  EXPECT_EQ(show_duration(3725), "1:02:05");
}

TEST(Memory, IsRefusedBeforeItIsTaken) {
  EXPECT_THAT(error_of([] { require_memory(0x1p50, "a table", "shrink it"); }),
              AllOf(HasSubstr("a table: 1.0 PB needed"), HasSubstr("shrink it")));
}

TEST(Threads, VisitEachItemOnceAndNeverShareAWorker) {
  for (const int threads : {1, 7}) {
    set_thread_count(threads);
    std::vector<std::atomic<int>> visits(1000), busy(threads);
    parallel_for(100, [&](Index outer, int worker) {
      EXPECT_EQ(++busy.at(worker), 1);
      parallel_for(10, [&](Index inner, int) { ++visits[10 * outer + inner]; });
      --busy[worker];
    });
    for (const auto& count : visits) ASSERT_EQ(count, 1);
  }
  set_thread_count(usable_cores());
}

TEST(Threads, VisitEachItemOnceWhateverTheGrain) {
  for (const Index count : {0, 1, 15, 16, 17, 1000}) {
    std::vector<int> visits(count);
    parallel_for_each(count, /*grain=*/16, [&](Index item) { ++visits.at(item); });
    EXPECT_EQ(visits, std::vector(count, 1));
  }
}

TEST(Threads, PassOnAnErrorAndStayUsable) {
  const auto fail_at_50 = [](Index item, int) {
    if (item == 50) throw Error("item {}", item);
  };
  EXPECT_EQ(error_of([&] { parallel_for(100, fail_at_50); }), "item 50");
  EXPECT_EQ(error_of([&] { parallel_for(50, fail_at_50); }), "no error");
}

// The bytes before the text would make its continuation bytes part of an unfinished character.
TEST(UnfinishedCharacter, LooksAtNothingBeforeTheText) {
  const std::string_view bytes = "\xF1\xBF\x99";
  EXPECT_EQ(unfinished_character(bytes), 3);
  EXPECT_EQ(unfinished_character(bytes.substr(1)), 0);
  EXPECT_EQ(unfinished_character(bytes.substr(1, 1)), 0);
}

}  // namespace
}  // namespace weft
