// libweft leaves its program alone, and shows it nothing but the public header.
#include <cfenv>
#include <thread>

#include "backend/device.h"
#include "library.h"
#include "support/backend.h"

namespace weft {
namespace {

class LibraryInHostProcess : public InFolder {
 protected:
  const std::string library = "\"${PATH%%:*}\"/../libweft.so.1";
};

TEST_F(LibraryInHostProcess, KeepsWarningsForWhoeverAsksAndPrintsNothing) {
  write_file("arpa", "\\data\\\nngram 1=3\n\n\\1-grams:\n-99\t<s>\n-1\t</s>\n-1\ta\n\n\\end\\\n");
  write_file("glove", "a 1 2\nb 3 4\na 5 6\n");
  const std::string printed = messages_of([] {
    const Model model("arpa");
    const Vectors vectors("glove");
    model.score({"a <s> a"});
    EXPECT_THAT(model.warnings(), ElementsAre(StartsWith("arpa: the model has no <unk>")));
    EXPECT_THAT(vectors.warnings(), ElementsAre(StartsWith("glove: ")));
  });
  EXPECT_EQ(printed, "");
}

TEST_F(LibraryInHostProcess, StartsNoThreadAndTouchesNoSignalOrCore) {
  if (backend_name() != "cpu") GTEST_SKIP() << "NVIDIA's runtime has threads of its own";
  const auto settings = [] {
    Lines lines = split_lines(read_file("/proc/thread-self/status"));
    std::erase_if(lines, [](const std::string& line) {
      const std::string name = line.substr(0, line.find(':'));
      return name != "Threads" && name != "SigBlk" && name != "SigIgn" && name != "SigCgt" &&
             name != "Cpus_allowed";
    });
    return lines;
  };
  const Lines before = settings();
  const Model model(stored("cslm-1.weft"));
  const Vectors vectors(stored("cslm-1.weft"));
  model.score(Lines(1000, "the cat sat"));  // enough for the tools to use their threads
  vectors.nearest("cat");
  EXPECT_EQ(settings(), before);
}

TEST_F(LibraryInHostProcess, NeitherHeedsNorChangesTheCallersArithmetic) {
  SKIP_WITHOUT_DEVICE();
  const std::string path = stored("cslm-1.weft");
  const auto score = [&] { return Model(path).score({"the cat sat"}).front().total; };
  const double usual = score();
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const double found = score();
  const int rounding = std::fegetround(), raised = std::fetestexcept(FE_ALL_EXCEPT);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(found, usual);
  EXPECT_EQ(rounding, FE_UPWARD);
  EXPECT_EQ(raised, 0);
  const volatile float least_normal = std::numeric_limits<float>::min();
  EXPECT_NE(least_normal / 2, 0);  // denormals are not flushed
}

TEST_F(LibraryInHostProcess, ServesTheDestructorsOfAThread) {
  SKIP_WITHOUT_DEVICE();
  const Model model(stored("cslm-1.weft"));
  struct Latecomer {
    ~Latecomer() { total = model.score({"the cat sat"}).front().total; }

    const Model& model;
    double& total;
  };
  double early = 0, late = 0;
  std::thread([&] {
    thread_local const Latecomer made_first{model, late};
    early = made_first.model.score({"the cat sat"}).front().total;
  }).join();
  EXPECT_LT(early, 0);
  EXPECT_EQ(late, early);
}

// A name may be added here. None may change or go, for programs that were linked before need it.
TEST_F(LibraryInHostProcess, ExportsThePublicHeaderAloneAndNeedsNoOpenBlas) {
  const Lines names = split_lines(output_of("nm -D --defined-only --demangle " + library +
                                            " | cut -d ' ' -f 3 | sed 's/[[(@].*//' | LC_ALL=C sort -u"));
  Lines expected = {"WEFT_1", "weft::State::hash", "weft::State::operator=="};
  for (const char* name : {"Model", "advance", "end", "mixture", "next_words", "score", "sources", "start",
                           "start_batch", "translate", "warnings"})
    expected.push_back(std::string("weft::Model::") + name);
  for (const char* name : {"Vectors", "lookup", "nearest", "size", "warnings"})
    expected.push_back(std::string("weft::Vectors::") + name);
  const std::string c_header = stored("../../src/api/weft_c.h");
  for (const std::string& name :
       split_lines(output_of("grep -oP '^WEFT_PUBLIC [^(]* \\Kweft_\\w+' '" + c_header + "'")))
    expected.push_back(name);
  EXPECT_THAT(names, testing::UnorderedElementsAreArray(expected));
  EXPECT_THAT(output_of("readelf --dynamic " + library),
              AllOf(HasSubstr("[libweft.so.1]"), Not(HasSubstr("openblas")), Not(HasSubstr("libmpi"))));
}

}  // namespace
}  // namespace weft
