// For tests of translation: three languages that a tiny network can learn, and in which two sources beat one.
#pragma once

#include "support/backend.h"
#include "support/shell.h"
#include "support/training.h"

namespace weft {

// A line of NAME.en is one to three words such as "c1". NAME.de tells only their letters, and NAME.fr only
// their digits.
inline void write_parallel_text(const std::string& name, int lines, std::uint64_t seed) {
  std::string german, french, english;
  for (int line = 0; line < lines; ++line) {
    const std::uint64_t key = random_bits(seed, line);
    for (std::uint64_t at = 0, length = 1 + key % 3; at < length; ++at) {
      const char letter = static_cast<char>('a' + random_bits(key, at) % 3),
                 digit = static_cast<char>('0' + random_bits(key, at + 9) % 2);
      const char after = at + 1 < length ? ' ' : '\n';
      german += {letter, after};
      french += {digit, after};
      english += {letter, digit, after};
    }
  }
  write_file(name + ".de", german);
  write_file(name + ".fr", french);
  write_file(name + ".en", english);
}

// The configuration "brief" trains for a moment, and "learn" until the language is learnt.
class InParallelFolder : public InFolder {
 protected:
  static constexpr const char *both = " --source train.de --source train.fr --target train.en",
                              *test_sources = " --source test.de --source test.fr";

  void SetUp() override {
    SKIP_WITHOUT_DEVICE();
    write_parallel_text("train", 320, 1);
    write_parallel_text("test", 30, 2);
    const std::string common = "layers = 1\nbatch = 16\nrate = 0.02\nlog = log\noutput = m\nthreads = 1\n";
    write_file("brief", common + "size = 8\nmax-steps = 3\n");
    write_file("learn", common + "size = 24\ndropout = 0\nepochs = 20\ninit-range = 0.3\n");
  }

  static std::string nmt(const std::string& options) { return "weft-nmt --config brief " + options; }
};

}  // namespace weft
