// Holding lines out for validation, and each text's share of an epoch.
#include "cslm/data.h"

#include <algorithm>

#include "support/files.h"

namespace weft {
namespace {

using testing::FieldsAre;

// Line n, counted from 1 through all the files, has the word n, one to three times.
NumberedText numbered_lines(const std::vector<int>& lines_of_files) {
  NumberedText text;
  Id line = 1;
  for (int lines : lines_of_files) {
    for (; lines > 0; --lines, ++line) {
      text.ids.insert(text.ids.end(), 1 + line % 3, line);
      text.ids.push_back(end_id);
    }
    text.file_ends.push_back(std::ssize(text.ids));
  }
  return text;
}

std::vector<Id> held_of(int lines, std::uint64_t key) {
  NumberedText text = numbered_lines({lines});
  return hold_out(text, end_id, key);
}

TEST(HoldOut, MovesWholeLinesAndKeepsTheFilesApart) {
  const NumberedText whole = numbered_lines({300, 0, 700});
  NumberedText text = whole;
  const std::vector<Id> held = hold_out(text, end_id, /*key=*/1);

  std::vector<Id> expected_held, expected_kept;
  Index end_of_first = 0;
  for (size_t at = 0; at < whole.ids.size(); ++at) {
    const Id line = whole.ids[at] == end_id ? whole.ids[at - 1] : whole.ids[at];
    const bool is_held = std::find(held.begin(), held.end(), line) != held.end();
    (is_held ? expected_held : expected_kept).push_back(whole.ids[at]);
    if (line <= 300) end_of_first = std::ssize(expected_kept);
  }
  EXPECT_EQ(held, expected_held);
  EXPECT_EQ(text.ids, expected_kept);
  EXPECT_THAT(text.file_ends, ElementsAre(end_of_first, end_of_first, std::ssize(expected_kept)));
}

TEST(HoldOut, TakesOneLineInFiftyWithinLimits) {
  for (const auto& [lines, wanted] : {std::pair(2, 1), {50, 1}, {51, 2}, {1000, 20}, {160'000, 3000}}) {
    const std::vector<Id> held = held_of(lines, /*key=*/1);
    EXPECT_EQ(std::count(held.begin(), held.end(), end_id), wanted) << lines;
  }
  EXPECT_THAT(error_of([] { held_of(1, /*key=*/1); }), HasSubstr("give --valid"));
}

TEST(HoldOut, FollowsItsKey) {
  EXPECT_EQ(held_of(1000, /*key=*/1), held_of(1000, /*key=*/1));
  EXPECT_NE(held_of(1000, /*key=*/1), held_of(1000, /*key=*/2));
}

TEST(Shares, AreTheExamplesTimesTheWeightRoundedDown) {
  const NumberedText text{.ids = {}, .file_ends = {10, 10, 17, 117}};
  EXPECT_THAT(share_out(text, {}),
              ElementsAre(FieldsAre(0, 10, 10), FieldsAre(10, 7, 7), FieldsAre(17, 100, 100)));
  // In binary, 0.29 times 100 is a little less than 29.
  EXPECT_THAT(share_out(text, std::vector{0.0, 1.0, 2.5, 0.29}),
              ElementsAre(FieldsAre(10, 7, 17), FieldsAre(17, 100, 29)));
  EXPECT_THAT(error_of([&] { share_out(text, std::vector{0.05, 1.0, 0.0, 0.0}); }), HasSubstr("no examples"));
}

}  // namespace
}  // namespace weft
