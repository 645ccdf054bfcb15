// libweft's Model, held to weft-score for every kind of model.
#include <fmt/core.h>

#include <cmath>
#include <unordered_set>

#include "api/weft_c.h"
#include "backend/device.h"
#include "base/strings.h"
#include "library.h"
#include "support/backend.h"
#include "support/backoff.h"

namespace weft {
namespace {

// They have unknown words, no words, their own <s> and </s>, and one inside.
const Lines sentences = {"the cat sat", "a b  new\tb", "", "<s> the dog </s>", "a </s> b a", "the cat"};

// Neighbours have the same sources, or differ in only one, and some sources are absent.
const std::vector<Lines> two_sources = {{"die katze", "die katze", "die katze", "", "der hund", "der hund"},
                                        {"le chat", "le chat", "", "le chien", "<s> le chien", "le chien"}};

std::string lines_in_file(const std::string& path, const Lines& lines) {
  return write_file(path, fmt::format("{}\n", join_list(lines, "\n")));
}

struct ModelCase {
  std::string file, backoff = "";
  std::string recipe = "";  // makes the file from "text"; without one it is a stored file
  bool needs_device = true;
};

class LibraryModel : public InFolder, public testing::WithParamInterface<int> {
 public:
  static inline const std::string small_lstm =
      "weft-nmt --target text --valid-target text --size 8 --epochs 1 ";
  static inline const std::string small_transformer =
      "weft-nmt --architecture transformer --size 64 --hidden 8 --layers 1 --epochs 1 --min-count 1 --target "
      "text "
      "--valid-target text --source text --source text --valid-source text --valid-source text";
  static inline const std::vector<ModelCase> cases = {{"ngram-1.weft", "", "", false},
                                                      {"arpa.gz", "", "weft-ngram text --order 3", false},
                                                      {"cslm-1.weft"},
                                                      {"cslm-1.weft.checkpoint"},
                                                      {"cslm-analog-1.weft"},
                                                      {"shortlist-1.weft", "ngram-1.weft"},
                                                      {"nmt-1.weft"},
                                                      {"lstm", "", small_lstm + "--min-count 1"},
                                                      {"pieces", "", small_lstm + "--pieces 280"},
                                                      {"transformer", "", small_transformer}};

 protected:
  void SetUp() override {
    if (chosen.needs_device) {
      SKIP_WITHOUT_DEVICE();
    }
    lines_in_file("text", sentences);
    if (!chosen.recipe.empty()) output_of(chosen.recipe + " -o " + path);
    model.emplace(path, backoff);
    if (model->sources() > 0) sources = two_sources;
  }

  std::string tool_command() const {
    std::string command = fmt::format("weft-score text -m '{}'", path);
    if (!backoff.empty()) command += fmt::format(" --backoff '{}'", backoff);
    for (size_t i = 0; i < sources.size(); ++i)
      command += " --source " + lines_in_file(fmt::format("source{}", i), sources[i]);
    return command;
  }

  void expect_scores_of_tool(unsigned flags, const std::string& options) const {
    const Lines totals = split_lines(output_of(tool_command() + options));
    const Lines rows = split_lines(output_of(tool_command() + options + " --per-word | awk NF"));
    const Lines unknowns = split_lines(output_of(tool_command() + options + " --fields oov"));
    const std::vector<Score> scores = model->score(sentences, sources, flags);
    ASSERT_EQ(scores.size(), totals.size());
    size_t next_row = 0;
    for (size_t i = 0; i < scores.size(); ++i) {
      EXPECT_NEAR(scores[i].total, std::stod(totals[i]), 1e-6) << sentences[i] << options;
      int unknown = 0;
      for (const ScoredToken& token : scores[i].tokens) {
        const std::string& row = rows.at(next_row++);
        EXPECT_THAT(row, StartsWith(token.text + "\t"));
        EXPECT_NEAR(token.log_probability, std::stod(row.substr(row.find('\t'))), 1e-4) << row;
        unknown += token.is_known ? 0 : 1;
      }
      EXPECT_EQ(unknown, std::stoi(unknowns.at(i)));
    }
    EXPECT_EQ(next_row, rows.size());
  }

  const ModelCase chosen = cases[GetParam()];
  const std::string path = chosen.recipe.empty() ? stored(chosen.file) : chosen.file;
  const std::string backoff = chosen.backoff.empty() ? "" : stored(chosen.backoff);
  std::optional<Model> model;
  std::vector<Lines> sources;
};

std::string name_of_case(const testing::TestParamInfo<int>& info) {
  std::string name = LibraryModel::cases[info.param].file;
  std::erase_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return name;
}

INSTANTIATE_TEST_SUITE_P(EveryKind, LibraryModel, testing::Range<int>(0, LibraryModel::cases.size()),
                         name_of_case);

// An error of 0.2 in a token is far more than rounding gives, and far less than a wrong weight would.
TEST_P(LibraryModel, ScoresNearlyAlikeInEachPrecision) {
  const std::vector<Score> exact = model->score(sentences, sources);
  for (const Model::Precision precision : {Model::bfloat16, Model::int8}) {
    const std::vector<Score> scores = Model(path, precision, backoff).score(sentences, sources);
    bool differs = false;
    for (size_t i = 0; i < exact.size(); ++i) {
      EXPECT_NEAR(scores[i].total, exact[i].total, 0.2 * std::sqrt(exact[i].tokens.size()));
      differs = differs || scores[i].total != exact[i].total;
    }
    if (!chosen.needs_device || backend_name() == "cpu") {  // an old GPU has only float32
      EXPECT_EQ(differs, chosen.needs_device && chosen.file != "cslm-analog-1.weft");  // all analog
    }
    if (precision != Model::int8 || backend_name() != "cpu") continue;
    const Lines totals = split_lines(output_of(tool_command() + " --precision int8"));
    for (size_t i = 0; i < exact.size(); ++i) EXPECT_NEAR(scores[i].total, std::stod(totals.at(i)), 1e-4);
  }
}

TEST_P(LibraryModel, GivesTheScoresOfTheTool) {
  expect_scores_of_tool(0, "");
  expect_scores_of_tool(Model::no_bos, " --no-bos");
  expect_scores_of_tool(Model::no_eos | Model::unk_plain, " --no-eos --unk plain");
}

// Each thread has another sentence at any time, so a workspace that two of them shared would show.
TEST_P(LibraryModel, GivesManyThreadsTheScoresOfOne) {
  const auto total_of = [&](size_t i) {
    std::vector<Lines> own;
    for (const Lines& source : sources) own.push_back({source[i]});
    return model->score({sentences[i]}, own).front().total;
  };
  std::vector<double> alone(sentences.size());
  for (size_t i = 0; i < alone.size(); ++i) alone[i] = total_of(i);
  on_many_threads([&](size_t thread) {
    for (size_t i = thread; i < thread + 100; ++i)
      ASSERT_NEAR(total_of(i % alone.size()), alone[i % alone.size()], 1e-5);
  });
}

TEST_P(LibraryModel, AdvancesToTheTotalOfScore) {
  const Lines lines = {"the cat sat", "a b new b", "", "the dog", "a <unk> b", "the cat"};
  for (const unsigned flags : {0U, unsigned{Model::no_bos | Model::unk_plain}}) {
    const std::vector<Score> scores = model->score(lines, sources, flags);
    const std::vector<State> starts = model->start_batch(lines.size(), sources, flags);
    for (size_t i = 0; i < lines.size(); ++i) {
      Step last{0, starts[i]};
      double total = 0;
      for (const std::string_view word : split_tokens(lines[i])) {
        last = model->advance(last.state, std::string(word));
        total += last.log_probability;
      }
      EXPECT_NEAR(total + model->end(last.state), scores[i].total, 1e-4) << lines[i];
    }
  }
}

using LibraryScoring = InFolder;

TEST_F(LibraryScoring, MixesAsTheToolDoesAndMergesEqualStates) {
  SKIP_WITHOUT_DEVICE();
  const Lines paths = {stored("ngram-1.weft"), stored("cslm-1.weft")};
  const Model model = Model::mixture(paths, {3, 1});
  const std::string said =
      output_of(fmt::format("echo the | weft-score -m '{}' -m '{}' --mix 3,1", paths[0], paths[1]));
  const Step step = model.advance(model.start(), "the");
  EXPECT_NEAR(step.log_probability + model.end(step.state), std::stod(said), 1e-4);
  const std::unordered_set<State> states = {step.state, model.advance(model.start(), "the").state,
                                            model.start(), State()};
  EXPECT_EQ(states.size(), 3);
  EXPECT_THAT(failure_of([&] { model.end(State()); }), HasSubstr("another model"));
}

TEST_F(LibraryScoring, GivesCTheSameResults) {
  SKIP_WITHOUT_DEVICE();
  weft_model* model = nullptr;
  ASSERT_EQ(weft_model_open(stored("nmt-1.weft").c_str(), nullptr, &model), WEFT_OK);
  const char *const sources[] = {"die katze", "le chat", "der hund", ""}, *const words[] = {"the", "dog"};
  const Model same(stored("nmt-1.weft"));
  weft_state *starts[2], *states[2];
  weft_list* lists[2];
  double totals[2], scores[2], ends[2];
  ASSERT_EQ(weft_model_score(model, words, sources, 2, 0, totals), WEFT_OK);
  ASSERT_EQ(weft_model_start(model, sources, 2, 0, starts), WEFT_OK);
  ASSERT_EQ(weft_model_advance(model, starts, words, 2, scores, states), WEFT_OK);
  ASSERT_EQ(weft_model_end(model, states, 2, ends), WEFT_OK);
  ASSERT_EQ(weft_model_next_words(model, starts, 2, 1, lists), WEFT_OK);
  weft_model_free(model);
  for (size_t i = 0; i < 2; ++i) {
    const State start = same.start({sources[2 * i], sources[2 * i + 1]});
    EXPECT_NEAR(scores[i], same.advance(start, words[i]).log_probability, 1e-4);
    EXPECT_NEAR(scores[i] + ends[i], totals[i], 1e-4);
    EXPECT_EQ(weft_list_text(lists[i], 0), same.next_words(start, 1).front().word);
    EXPECT_EQ(weft_list_text(lists[i], 1), nullptr);
    EXPECT_EQ(weft_state_equal(starts[i], states[i]), 0);
    weft_list_free(lists[i]);
    weft_state_free(starts[i]);
    weft_state_free(states[i]);
  }
}

TEST_F(LibraryScoring, GivesCACodeAndAMessageForEachFailure) {
  weft_model* model = nullptr;
  EXPECT_EQ(weft_model_open("absent", nullptr, &model), WEFT_FAILED);
  EXPECT_THAT(weft_last_error(), StartsWith("absent:"));
  const char* const path = "absent";
  EXPECT_EQ(weft_model_open_with_options(&path, nullptr, 1, nullptr, 0, WEFT_INT8, nullptr, &model),
            WEFT_FAILED);
  EXPECT_EQ(weft_model_open_with_options(&path, nullptr, 1, nullptr, 0, 3, nullptr, &model),
            WEFT_BAD_ARGUMENT);
  EXPECT_EQ(weft_model_open(nullptr, nullptr, &model), WEFT_BAD_ARGUMENT);
  weft_state* state = nullptr;
  EXPECT_EQ(weft_model_start(model, nullptr, 1, 0, &state), WEFT_BAD_ARGUMENT);
  EXPECT_EQ(state, nullptr);

  weft_vectors* vectors = nullptr;
  ASSERT_EQ(weft_vectors_open(write_file("v.vec", "2 2\na 3 4\nb 1 0\n").c_str(), nullptr, &vectors),
            WEFT_OK);
  float values[2];
  weft_list* near = nullptr;
  EXPECT_EQ(weft_vectors_nearest(vectors, "c", 5, &near), WEFT_NOT_FOUND);
  EXPECT_EQ(weft_vectors_lookup(vectors, "a", values), WEFT_OK);
  EXPECT_EQ(values[1], 4);
  EXPECT_EQ(weft_vectors_nearest(vectors, "a", 5, &near), WEFT_OK);
  EXPECT_NEAR(weft_list_value(near, 0), 0.6, 1e-6);
  weft_list_free(near);
  weft_vectors_free(vectors);
}

TEST_F(LibraryScoring, TranslatesAndContinuesInBothLanguages) {
  SKIP_WITHOUT_DEVICE();
  const Model translator(stored("nmt-1.weft"));
  const auto lists = translator.translate({{"die katze"}, {"le chat"}}, {{"top", "2"}, {"no-unk", "true"}});
  ASSERT_EQ(lists.at(0).size(), 2U);
  EXPECT_EQ(lists[0][0].text, "the cat");
  EXPECT_NEAR(lists[0][0].score, -0.616231 / 3, 1e-4);
  EXPECT_THAT(translator.translate({{"die katze"}, {""}}, {}, {"no"})[0][0].text, StartsWith("no"));
  EXPECT_THAT(failure_of([&] { translator.translate({{}, {}}, {{"bean", "2"}}); }), HasSubstr("no option"));

  weft_model* model = nullptr;
  ASSERT_EQ(weft_model_open(write_file("arpa", small_arpa).c_str(), nullptr, &model), WEFT_OK);
  const char *const line = "a", *const greedy[] = {"beam", "1", nullptr}, *const cut[] = {"beam", nullptr};
  weft_list* list = nullptr;
  EXPECT_EQ(weft_model_translate(model, &line, nullptr, 1, cut, &list), WEFT_BAD_ARGUMENT);
  EXPECT_EQ(weft_model_translate(model, &line, nullptr, 1, greedy, &list), WEFT_OK);
  EXPECT_STREQ(weft_list_text(list, 0), "a b");
  weft_list_free(list);
  weft_model_free(model);
}

TEST_F(LibraryScoring, KeepsSentencesWithTheirSourcesOverSeveralBatches) {
  SKIP_WITHOUT_DEVICE();
  const Model model(stored("nmt-1.weft"));
  const std::vector<Score> few = model.score(sentences, two_sources);
  Lines many;
  std::vector<Lines> sources(2);
  for (size_t i = 0; i < 24000; ++i) {  // a batch has 65,536 tokens
    many.push_back(sentences[i / 4000]);
    for (const int side : {0, 1}) sources[side].push_back(two_sources[side][i / 4000]);
  }
  const std::vector<Score> scores = model.score(many, sources);
  ASSERT_EQ(scores.size(), many.size());
  for (size_t i = 0; i < many.size(); ++i) ASSERT_NEAR(scores[i].total, few[i / 4000].total, 1e-4) << i;
  EXPECT_THAT(model.score({}, {{}, {}}), IsEmpty());
}

TEST_F(LibraryScoring, SkipsTheSoftmaxOnlyOfAModelThatAllowsIt) {
  SKIP_WITHOUT_DEVICE();
  lines_in_file("text", sentences);
  output_of("weft-cslm text --valid text --size 4 --hidden 4 --epochs 1 --output-layer nce -o nce");
  EXPECT_NEAR(Model("nce").score(sentences, {}, Model::unnormalized).front().total,
              std::stod(output_of("weft-score -m nce --unnormalized text")), 1e-6);
  EXPECT_THAT(failure_of([] { Model(stored("cslm-1.weft")).score(sentences, {}, Model::unnormalized); }),
              HasSubstr("not trained with NCE"));
}

TEST_F(LibraryScoring, RefusesWhatIsNoModel) {
  const std::string whole = read_file(stored("ngram-1.weft"));
  for (const std::string& path : {std::string("absent"), write_file("cut", whole.substr(0, whole.size() - 1)),
                                  write_file("text", "a b\n"), write_file("empty", "")})
    EXPECT_THAT(failure_of([&] { Model{path}.sources(); }), StartsWith(path + ":"));
}

TEST_F(LibraryScoring, RefusesAMissingWrongOrNeedlessBackoffModel) {
  SKIP_WITHOUT_DEVICE();
  const auto failure = [](const std::string& name, const std::string& backoff) {
    return failure_of([&] { Model(stored(name), backoff).sources(); });
  };
  output_of("echo a b | weft-ngram -o other");
  EXPECT_THAT(failure("shortlist-1.weft", ""), HasSubstr("give the back-off model"));
  EXPECT_THAT(failure("shortlist-1.weft", "other"), HasSubstr("checksum"));
  EXPECT_THAT(failure("cslm-1.weft", "other"), HasSubstr("no shortlist model takes this"));
}

TEST_F(LibraryScoring, RefusesWrongArgumentsAndStaysUsable) {
  SKIP_WITHOUT_DEVICE();
  const Model translator(stored("nmt-1.weft")), language(write_file("arpa", small_arpa));
  EXPECT_THAT(failure_of([&] { translator.score(sentences); }), HasSubstr("takes 2 sources, not 0"));
  EXPECT_THAT(failure_of([&] { language.score(sentences, two_sources); }), HasSubstr("takes 0 sources"));
  EXPECT_THAT(failure_of([&] { translator.score({"a"}, two_sources); }), HasSubstr("give a line for each"));
  EXPECT_THAT(failure_of([&] { language.score(sentences, {}, 16); }), HasSubstr("no flag 16"));
  EXPECT_NEAR(translator.score({"the cat"}, {{"die katze"}, {"le chat"}}).front().total, -0.616231, 1e-4);
}

}  // namespace
}  // namespace weft
