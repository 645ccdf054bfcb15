// Keeps `make fuzz` in working order: a target that refused its own seeds would find nothing.
#include "fuzz/targets.h"
#include "support/backend.h"
#include "support/shell.h"

namespace weft {
namespace {

const std::string seeds_script = std::filesystem::absolute("tests/fuzz/seeds.sh");

using FuzzTargets = InFolder;

TEST_F(FuzzTargets, TakeTheirSeedsAndSurviveChangesToThem) {
  SKIP_WITHOUT_DEVICE();
  output_of("'" + seeds_script + "'");
  EXPECT_EQ(split_lines(output_of("ls seeds")).size(), fuzz_targets().size());
  messages_of([] {
    for (const FuzzTarget& target : fuzz_targets()) {
      const auto refusal_of = [&](const std::string& bytes) {
        return error_of([&] { target.read(write_file("input", bytes)); });
      };
      std::uint32_t count = 0;
      for (const std::string& path : split_lines(output_of("ls seeds/" + std::string(target.name) + "/*"))) {
        const std::string seed = read_file(path);
        EXPECT_EQ(refusal_of(seed), "no error") << path;
        refusal_of(seed.substr(0, seed.size() / 2));
        if (target.mutate != nullptr) error_of([&] { refusal_of(target.mutate(path, ++count)); });
      }
    }
  });
}

}  // namespace
}  // namespace weft
