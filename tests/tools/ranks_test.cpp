// The trainers of networks, launched as several ranks.
#include "support/ranks.h"

#include "compute/device.h"
#include "support/translation.h"

namespace weft {
namespace {

// The words are many enough for a table to go by rows. The lines have from 1 to 7.
std::string many_words(int lines, std::uint64_t seed) {
  std::string text;
  for (int line = 0; line < lines; ++line) {
    const std::uint64_t key = random_bits(seed, line);
    for (std::uint64_t at = 0; at <= key % 7; ++at)
      text += fmt::format("w{} ", (key % 1500 + at * at) % 1500);
    text += '\n';
  }
  return text;
}

class RanksTraining : public InFolder {
 protected:
  static constexpr const char *cslm = "weft-cslm text --valid dev --order 3 --hidden 19 --config common ",
                              *lstm = "weft-nmt --target text --valid-target dev --config common ",
                              *translator =
                                  "weft-nmt --source other --valid-source dev --target text "
                                  "--valid-target dev --config common ";

  void SetUp() override {
    SKIP_WITHOUT_MPI();
    SKIP_WITHOUT_DEVICE();
    write_file("text", many_words(1000, 1));
    write_file("other", many_words(1000, 2));
    write_file("dev", many_words(3, 1));  // so that a fourth rank has none
    write_file("common", "size = 10\nmin-count = 1\nthreads = 1\nlog = log\noutput = m\npatience = 0\n");
  }

  struct Curve {
    std::vector<double> losses, perplexities;
  };

  // A card's TF32 products would blow a difference in the last bit up to one in the eleventh.
  static Curve curve_of(const std::string& command) {
    output_of("export NVIDIA_TF32_OVERRIDE=0; " + command);
    return {logged("loss"), logged("valid_perplexity")};
  }

  static void expect_alike(const Curve& found, const Curve& expected) {
    EXPECT_THAT(found.losses, testing::Pointwise(testing::DoubleNear(1e-4), expected.losses));
    ASSERT_EQ(found.perplexities.size(), expected.perplexities.size());
    for (size_t i = 0; i < found.perplexities.size(); ++i)
      EXPECT_NEAR(found.perplexities[i] / expected.perplexities[i], 1, 1e-4);
  }

  // So many checks put one after each step. The rate is high, so that a wrong gradient soon shows.
  static void expect_same_steps(const std::string& trainer, std::initializer_list<std::string> launchers) {
    const std::string command = trainer + " --rate 0.01 --max-steps 20 --checks 1000";
    const Curve alone = curve_of(command);
    ASSERT_EQ(alone.losses.size(), 20);
    for (const std::string& launcher : launchers) {
      SCOPED_TRACE(launcher + command);
      expect_alike(curve_of(launcher + command), alone);
    }
  }

  // Starts three ranks, and once there is a checkpoint does the deed, in which $job is the launcher and the
  // file pidN names rank N. The log is a pipe that nobody reads before, so the run cannot end too soon.
  static RunOutcome disturb(const std::string& command, std::string_view transport, std::string_view deed) {
    return run(fmt::format(R"(
        rm -f pipe m m.checkpoint; mkfifo pipe; exec 3<> pipe
        dd if=/dev/zero of=pipe bs=65000 count=1 oflag=nonblock status=none
        {} sh -c 'echo $$ > pid$OMPI_COMM_WORLD_RANK; exec {} --log pipe' & job=$!
        until [ -e m.checkpoint ] || ! kill -0 $job; do sleep 0.01; done
        {}
        wait $job)",
                           on_ranks(3, transport), command, deed));
  }

  static void expect_one_message(const RunOutcome& outcome, int status, const std::string& words) {
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_THAT(said_by_weft(outcome.err), ElementsAre(HasSubstr(words))) << outcome.err;
  }
};

// No batch divides evenly, and of the smaller ones the last rank gets nothing.
TEST_F(RanksTraining, OfCslmHasTheLossesOfOneProcess) {
  expect_same_steps(cslm + std::string("--batch 101"), {on_ranks(2), on_ranks(4)});
  expect_same_steps(cslm + std::string("--batch 43 --no-tie --negative 400 --clip 0.1"), {on_ranks(4)});
  output_of("weft-ngram text --order 2 -o backoff");
  expect_same_steps(
      cslm + std::string(
                 "--batch 50 --shortlist 99 --backoff backoff --optimizer sgd --clip 0.1 --clip-mode matrix"),
      {on_ranks(3)});
}

TEST_F(RanksTraining, OfNmtHasTheLossesOfOneProcess) {
  expect_same_steps(translator + std::string("--batch 13 --clip 0.1"), {on_ranks(2), on_ranks(4)});
  expect_same_steps(translator + std::string("--batch 9 --output-layer nce --negative 500 --freeze encoder"),
                    {on_ranks(4)});
  expect_same_steps(lstm + std::string("--batch 7 --stream --bptt 3 --optimizer sgd"), {on_ranks(3)});
}

// Here each rank adds up its slice in several rounds.
TEST_F(RanksTraining, OverTcpHasThemToo) {
  expect_same_steps(cslm + std::string("--batch 32 --size 130 --output-layer full"), {on_ranks(2, "tcp")});
}

TEST_F(RanksTraining, ThroughNcclWithOneRankHasThemToo) {
  if (device_is_host()) GTEST_SKIP() << "NCCL is for cards";
  const std::string launcher = "WEFT_NCCL=always " + on_ranks(1),
                    command = translator + std::string("--batch 13");
  expect_same_steps(command, {launcher});
  EXPECT_THAT(run(launcher + command + " --max-steps 1").err, HasSubstr("1 rank joined by NCCL"));
}

TEST_F(RanksTraining, ExchangesOnlyTheTouchedRowsOfLargeTablesAndReportsOnce) {
  const RunOutcome outcome = run(on_ranks(2) + translator + "--batch 8 --no-tie --max-steps 1");
  EXPECT_THAT(said_by_weft(outcome.err),
              ElementsAre(HasSubstr("2 ranks joined by"), HasSubstr("touched rows of 2 tables"),
                          HasSubstr("m has the best weights")));
}

// The moments lie in slices and the stream's state in shares, which a checkpoint must hold whole.
TEST_F(RanksTraining, StopsOnASignalToOneRankAndGoesOnWithAnyNumber) {
  const std::string command =
      lstm + std::string("--batch 7 --stream --bptt 3 --rate 0.01 --max-steps 20 --checks 1000 --quiet");
  const Curve alone = curve_of(command);
  expect_one_message(
      disturb(command, "vader", "kill -USR1 $(< pid1); dd if=pipe of=/dev/null bs=64K count=1 status=none"),
      128 + 15, "stopped at step");
  output_of("cp m.checkpoint kept");
  for (const std::string& launcher : {std::string(), on_ranks(2)}) {
    const Curve rest = curve_of("rm log; cp kept m.checkpoint; " + launcher + command);
    const auto steps = std::ssize(rest.losses);
    ASSERT_TRUE(steps > 0 && steps < 20) << steps;
    expect_alike(rest, {{alone.losses.end() - steps, alone.losses.end()},
                        {alone.perplexities.end() - steps, alone.perplexities.end()}});
  }
}

TEST_F(RanksTraining, EndsWhenOneIsKilledAndTheSameCommandFinishes) {
  const std::string command = cslm + std::string("--batch 64 --epochs 1 --checks 20 --quiet");
  output_of(on_ranks(3) + command + " -o unbroken");
  for (const auto& [transport, victim] :
       {std::pair("vader", 0), std::pair("tcp", 1), std::pair("vader", 2)}) {
    SCOPED_TRACE(fmt::format("rank {} over {}", victim, transport));
    const RunOutcome outcome = disturb(command, transport, fmt::format("kill -KILL $(< pid{})", victim));
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(said_by_weft(outcome.err), ElementsAre(HasSubstr("has died"))) << outcome.err;
    EXPECT_FALSE(std::filesystem::exists("m"));
  }
  output_of("weft-score -m m.checkpoint dev");
  output_of(on_ranks(3) + command);
  EXPECT_FALSE(std::filesystem::exists("m.checkpoint"));
  EXPECT_TRUE(!device_is_host() || read_file("m") == read_file("unbroken"));
}

TEST_F(RanksTraining, FailsWithOneMessageWhicheverRanksFail) {
  const std::string quiet = cslm + std::string("--quiet ");
  const auto with_second = [&](const std::string& options) {
    return run(on_ranks(1) + quiet + ": -np 2 " + quiet + options);
  };
  expect_one_message(run(on_ranks(3) + quiet + "-"), 2, "cannot read one pipe");
  expect_one_message(run(on_ranks(2) + quiet + "--analog ecram"), 2, "analog tiles");
  expect_one_message(run(on_ranks(2) + quiet + "--optimizer sgd --rate 1e30"), 1, "diverged");
  expect_one_message(run(on_ranks(2) + quiet + "-o nowhere/m"), 1, "cannot write");
  expect_one_message(with_second("absent"), 1, ": absent: cannot open");
  expect_one_message(with_second("--dropout 0.1"), 1, "rank 1 has other options");
  expect_one_message(with_second("other"), 1, "rank 1 has other text");
}

class Launching : public InFolder {};

TEST_F(Launching, AsSeveralRanksIsRefusedWithoutMpi) {
  if (has_mpi()) GTEST_SKIP() << "this build has MPI";
  for (const char* launch : {"OMPI_COMM_WORLD_SIZE=2", "PMI_SIZE=2", "SLURM_STEP_NUM_TASKS=2"}) {
    for (const char* tool : {"weft-cslm", "weft-nmt", "weft-skipgram"})
      EXPECT_TRUE(fails_with(fmt::format("{} {} -o m", launch, tool), 2, "make MPI=1"));
  }
  EXPECT_TRUE(fails_with("WEFT_ALONE=1 PMI_SIZE=2 weft-cslm --bad", 2, "unknown option"));
  EXPECT_TRUE(fails_with("SLURM_PTY_PORT=1 SLURM_STEP_NUM_TASKS=2 weft-cslm --bad", 2, "unknown option"));
  EXPECT_THAT(list_folder(), IsEmpty());
}

}  // namespace
}  // namespace weft
