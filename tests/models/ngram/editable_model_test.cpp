// Interpolating, restricting and pruning, against the back-off rule over a plain map.
#include "models/ngram/editable_model.h"

#include <random>

#include "models/ngram/kneser_ney.h"
#include "models/ngram/probing.h"
#include "models/ngram/quantize.h"
#include "support/backoff.h"
#include "support/shell.h"

namespace weft {
namespace {

class EditedModel : public InFolder {
 protected:
  // Of a text with the words w`first` and the 12 after it, in which each word depends on the one before.
  static BackoffModel estimated(int order, unsigned first, Index min_count = 1) {
    std::mt19937 random(first);
    std::string text;
    for (unsigned i = 0, word = 0; i < 1500; ++i) {
      word = (word + random() % 4 * (random() % 3)) % 13;
      text += fmt::format("w{}{}", first + word, random() % 8 == 0 ? "\n" : " ");
    }
    text += "once\nonly\n";
    return estimate_kneser_ney({{write_file("text", text)}, "", {.min_count = min_count}}, order);
  }

  // Also checks that every distribution sums to 1, and that every n-gram has its suffix.
  static PlainModel checked(EditableModel edited) {
    const BackoffModel model = std::move(edited).to_backoff_model();
    PlainModel plain = plain_model_of(model);
    const auto sum_after = [&](Names ngram) {
      double sum = 0;
      ngram.emplace_back();
      for (Id word = 0; word < model.words().size(); ++word) {
        ngram.back() = model.words()[word];
        sum += std::pow(10, plain_score(plain, ngram));
      }
      return sum;
    };
    EXPECT_NEAR(sum_after({}), 1, 1e-5);
    for (const auto& [ngram, weights] : plain) {
      if (std::ssize(ngram) < model.order()) {
        EXPECT_NEAR(sum_after(ngram), 1, 1e-5) << join_list(ngram);
      }
      EXPECT_TRUE(ngram.size() == 1 || plain.contains({ngram.begin() + 1, ngram.end()})) << join_list(ngram);
    }
    return plain;
  }

  // 0 for a word that the model lacks, which is <unk> in a context.
  static double probability(const PlainModel& model, Names ngram) {
    if (!model.contains({ngram.back()}) || ngram.back() == sentence_start) return 0;
    for (std::string& word : ngram) word = model.contains({word}) ? word : "<unk>";
    return std::pow(10, plain_score(model, ngram));
  }
};

TEST_F(EditedModel, IsNormalisedIfItComesFromAQuantisedOne) {
  const BackoffModel rounded = quantize(estimated(4, 1));
  OutputFile out("arpa");
  export_arpa(rounded, out);
  out.commit();
  const PlainModel before = plain_model_of(rounded);
  for (const auto& [ngram, weights] : checked(EditableModel(read_backoff_model("arpa"))))
    EXPECT_NEAR(weights.probability, ngram.back() == "<s>" ? -99 : before.at(ngram).probability, 0.01);
}

// The small model has an n-gram without its suffix.
TEST_F(EditedModel, AnswersAlikeFromItsTrieAndFromHashTables) {
  for (const int order : {0, 1, 2, 5, 7}) {
    const BackoffModel model =
        order > 0 ? estimated(order, 1) : read_backoff_model(write_file("m", small_arpa));
    const SingleQueries queries(model);
    std::mt19937 random(1);
    NgramState expected = model.start_state(true);
    QueryState found = queries.start(true);
    for (int i = 0; i < 5000; ++i) {
      const auto word = static_cast<Id>(random() % std::min(model.words().size(), i % 2 == 0 ? 99 : 5));
      ASSERT_NEAR(queries.advance(found, word, found), model.advance(expected, word, expected), 1e-9);
      ASSERT_TRUE(expected == static_cast<NgramState>(found));
    }
  }
}

TEST_F(EditedModel, GivesEachNgramOfAMixtureTheWeightedSum) {
  const BackoffModel first = estimated(3, 0, /*min_count=*/2), second = estimated(2, 5);
  const std::vector<EditableModel> models = {EditableModel(first), EditableModel(second)};
  const PlainModel a = plain_model_of(first), b = plain_model_of(second);
  const PlainModel mixed = checked(interpolate_models(models, std::vector{0.7, 0.3}));
  PlainModel all = a;
  all.insert(b.begin(), b.end());
  EXPECT_EQ(mixed.size(), all.size());
  for (const auto& [ngram, weights] : all)
    EXPECT_NEAR(probability(mixed, ngram), 0.7 * probability(a, ngram) + 0.3 * probability(b, ngram), 1e-5);
  EXPECT_EQ(checked(interpolate_models(models, std::vector{0.0, 1.0})).size(), b.size());
}

TEST_F(EditedModel, SharesUnkAsTheModelsOfAMixtureDo) {
  std::vector<EditableModel> models(2, EditableModel(estimated(2, 0)));
  models[0].unknown_types = 100;
  models[1].unknown_types = 300;
  EXPECT_EQ(interpolate_models(models, std::vector{0.5, 0.5}).unknown_types, 150);  // 1/200 + 1/600
}

TEST_F(EditedModel, GivesUnkTheProbabilityOfTheWordsThatItDrops) {
  const BackoffModel model = estimated(3, 0, /*min_count=*/2);
  WordTable kept;
  for (const std::string_view word : {"w0", "w1", "w2", "w4", "w7", "absent"}) kept.insert(word);
  EditableModel restricted = restrict_vocabulary(EditableModel(model), kept);
  EXPECT_EQ(restricted.unknown_types, model.unknown_types() + 8);
  const PlainModel before = plain_model_of(model), after = checked(std::move(restricted));
  for (const char* first : {"<s>", "w0", "w1", "w7"}) {
    for (const char* second : {"w0", "w2", "w4"}) {
      for (const char* word : {"w0", "w1", "w2", "w4", "w7", "</s>"})
        EXPECT_NEAR(probability(after, {first, second, word}), probability(before, {first, second, word}),
                    1e-5);
    }
  }
}

TEST_F(EditedModel, IsPrunedToTheVerySize) {
  const EditableModel model(estimated(4, 0));
  for (const Index size : {18, 19, 100, 500})
    EXPECT_EQ(std::ssize(checked(prune_model(model, {.ngrams = size}))), size);
  EXPECT_LT(checked(prune_model(model, {.threshold = 1e-3})).size(),
            checked(prune_model(model, {.threshold = 1e-4})).size());
}

TEST_F(EditedModel, HardlyChangesIfHardlyAnythingIsPruned) {
  const BackoffModel model = estimated(3, 0);
  const PlainModel before = plain_model_of(model);
  const PlainModel after = checked(prune_model(EditableModel(model), {.ngrams = std::ssize(before) - 1}));
  for (const auto& [ngram, weights] : before)
    EXPECT_NEAR(probability(after, ngram), probability(before, ngram), 0.03);
}

// Kneser-Ney gives "francisco" a low unigram, since it follows only one word.
TEST_F(EditedModel, HasTheMarginalsOnceItsOrderIsLowered) {
  std::string text;
  for (int i = 0; i < 200; ++i) text += fmt::format("w{} san francisco\n", i % 20);
  const BackoffModel model = estimate_kneser_ney({{write_file("text", text)}, "", {.min_count = 1}}, 2);
  EXPECT_LT(probability(plain_model_of(model), {"francisco"}), 0.05);
  EXPECT_NEAR(probability(checked(prune_model(EditableModel(model), {.order = 1})), {"francisco"}), 0.25,
              0.03);
}

TEST_F(EditedModel, GetsTheSuffixesAndTheNormalisationThatItsFileLacks) {
  const BackoffModel model = read_backoff_model(write_file("small.arpa", small_arpa));
  const PlainModel closed = plain_model_of(EditableModel(model).to_backoff_model());
  EXPECT_NEAR(closed.at({"a", "</s>"}).probability, -1.25, 1e-6);
  EXPECT_EQ(checked(prune_model(EditableModel(model), {})).size(), closed.size());
  EXPECT_EQ(checked(prune_model(EditableModel(model), {.ngrams = 8})).size(), 8U);
}

}  // namespace
}  // namespace weft
