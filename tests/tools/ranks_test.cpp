// The trainers of networks, launched as several ranks.
#include "support/ranks.h"

#include "backend/device.h"
#include "support/translation.h"

namespace weft {
namespace {

// Lines of 1 to 7 words, from a vocabulary large enough for sparse gradients.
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

  // A GPU's TF32 matmuls would turn a difference in the last bit into one in the eleventh.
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

  // This validates after each step. The learning rate is high, so that a wrong gradient soon shows.
  static void expect_same_steps(const std::string& trainer, std::initializer_list<std::string> launchers) {
    const std::string command = trainer + " --rate 0.01 --max-steps 20 --checks 1000";
    const Curve alone = curve_of(command);
    ASSERT_EQ(alone.losses.size(), 20);
    for (const std::string& launcher : launchers) {
      SCOPED_TRACE(launcher + command);
      expect_alike(curve_of(launcher + command), alone);
    }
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

// Of the smaller batches the last rank gets nothing.
TEST_F(RanksTraining, OfATransformerHasTheLossesOfOneProcess) {
  const std::string transformer =
      translator + std::string("--architecture transformer --size 64 --layers 1 ");
  expect_same_steps(transformer + "--batch-tokens 60", {on_ranks(2)});
  expect_same_steps(transformer + "--batch-tokens 16", {on_ranks(4)});
}

TEST_F(RanksTraining, InPartsAndWithAnAverageHasThemToo) {
  expect_same_steps(translator + std::string("--batch 5 --accumulate 3 --average 0.5 --valid-metric bleu"),
                    {on_ranks(2), on_ranks(4)});
  expect_same_steps(lstm + std::string("--batch 7 --accumulate 2 --stream --bptt 3"), {on_ranks(3)});
}

// The ranks draw other batches than one process, but from the same chains.
TEST_F(RanksTraining, FromACorpusOnDiskLearnsAsOneProcessDoes) {
  write_file("text", chains(25'000, 1));
  write_file("dev", chains(20, 2));
  const std::string command =
      lstm +
      std::string("--memory 1M --temp-dir . --batch 500 --accumulate 2 --epochs 1 --rate 0.02 --layers 1");
  const Curve alone = curve_of(command), shared = curve_of(on_ranks(3) + command);
  EXPECT_NEAR(shared.losses.back(), alone.losses.back(), 0.03);
  EXPECT_NEAR(shared.perplexities.back() / alone.perplexities.back(), 1, 0.05);
}

// The gradients are large enough for MPI to split its messages.
TEST_F(RanksTraining, OverTcpHasThemToo) {
  expect_same_steps(cslm + std::string("--batch 32 --size 130 --output-layer full"), {on_ranks(2, "tcp")});
}

TEST_F(RanksTraining, ThroughNcclWithOneRankHasThemToo) {
  if (device_is_host()) GTEST_SKIP() << "NCCL is for GPUs";
  const std::string launcher = "WEFT_NCCL=always " + on_ranks(1),
                    command = translator + std::string("--batch 13");
  expect_same_steps(command, {launcher});
  EXPECT_THAT(run(launcher + command + " --max-steps 1").err, HasSubstr("1 rank over NCCL"));
}

TEST_F(RanksTraining, ReducesOnlyTheTouchedRowsOfLargeEmbeddingsAndReportsOnce) {
  const RunOutcome outcome = run(on_ranks(2) + translator + "--batch 8 --no-tie --max-steps 1");
  EXPECT_THAT(said_by_weft(outcome.err),
              ElementsAre(HasSubstr("2 ranks over"), HasSubstr("touched rows of 2 embeddings"),
                          HasSubstr("m has the best weights")));
}

// Adam's moments and the recurrent state are sharded, and a checkpoint must hold them whole.
TEST_F(RanksTraining, StopsOnASignalToOneRankAndResumesWithAnyWorldSize) {
  const std::string command =
      lstm + std::string("--batch 7 --stream --bptt 3 --rate 0.01 --max-steps 20 --checks 1000 --quiet");
  const Curve alone = curve_of(command);
  const RunOutcome stopped = interrupt_ranks(
      command, "m", "vader", "kill -USR1 $(< pid1); dd if=pipe of=/dev/null bs=64K count=1 status=none");
  expect_one_message(stopped, 128 + 15, "stopped at step");
  EXPECT_THAT(stopped.err, testing::Not(HasSubstr("exited on signal"))) << "MPICH's mpirun may then return 0";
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
    const RunOutcome outcome =
        interrupt_ranks(command, "m", transport, fmt::format("kill -KILL $(< pid{})", victim));
    EXPECT_NE(outcome.status, 0);
    EXPECT_NE(outcome.status, 124) << "the job hung until the test's timeout";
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
  expect_one_message(run(on_ranks(3) + quiet + "--bad"), 2, "weft-cslm: unknown option");
  expect_one_message(run(on_ranks(3) + quiet + "absent"), 1, "weft-cslm: absent: cannot open");
  expect_one_message(run(on_ranks(3) + quiet + "-"), 2, "cannot read one pipe");
  expect_one_message(run(on_ranks(2) + quiet + "--analog ecram"), 2, "analog tiles");
  expect_one_message(run(on_ranks(2) + quiet + "--optimizer sgd --rate 1e30"), 1, "diverged");
  expect_one_message(run(on_ranks(2) + quiet + "-o nowhere/m"), 1, "cannot write");
  expect_one_message(run(on_ranks(2) + quiet + ": -np 1 " + quiet + "--bad"), 2, "rank 2: unknown option");
  expect_one_message(with_second("absent"), 1, ": absent: cannot open");
  expect_one_message(with_second("--dropout 0.1"), 1, "rank 1 differs from rank 0 in its options");
  expect_one_message(with_second("other"), 1, "rank 1 differs from rank 0 in its text");
}

class Launching : public InFolder {
 protected:
  // The default of --threads under this launcher, as the trainer reports it.
  static std::string threads_under(const std::string& launcher) {
    write_file("text", many_words(20, 1));
    write_file("train", "weft-skipgram text --min-count 1 --size 2 --epochs 1 -o v\n");
    return output_of(launcher + " 2>&1 | grep -Eo '[0-9]+ CPU thread'");
  }

  void need_two_cores() {
    if (!device_is_host() || threads_under("sh train") == "1 CPU thread\n")
      GTEST_SKIP() << "it needs two CPU threads";
  }
};

// Open MPI 5 makes a rank the leader of a process group, binds it to one core, and sets only PRTE_LAUNCHED.
TEST_F(Launching, ByOpenMpi5KeepsOnlyABindingThatTheUserChose) {
  need_two_cores();
  if (IsSkipped()) return;
  write_file("mpirun5", R"(set -m
      core=$(awk '/Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
      PRTE_LAUNCHED=1 OMPI_COMM_WORLD_SIZE=1 taskset -c $core sh train & wait $!)");
  EXPECT_EQ(threads_under("bash mpirun5"), threads_under("sh train"));
  EXPECT_EQ(threads_under("bash mpirun5 --bind-to core"), "1 CPU thread\n");
  EXPECT_EQ(threads_under("PRTE_MCA_hwloc_default_binding_policy=core bash mpirun5"), "1 CPU thread\n");
}

class RanksLaunching : public Launching {};

TEST_F(RanksLaunching, ByMpirunKeepsOnlyABindingThatTheUserChose) {
  SKIP_WITHOUT_MPI();
  need_two_cores();
  if (IsSkipped()) return;
  EXPECT_EQ(threads_under(on_ranks(1) + "sh train"), threads_under("sh train"));
  EXPECT_EQ(threads_under(on_ranks(1) + "--bind-to hwthread sh train"), "1 CPU thread\n");
}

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
