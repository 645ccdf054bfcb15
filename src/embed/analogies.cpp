// The analogy test, by gensim's rules.
#include "embed/analogies.h"

#include <algorithm>

#include "base/line_reader.h"
#include "base/messages.h"
#include "base/progress.h"
#include "text/tokens.h"

namespace weft {
namespace {

// The answer is sought among this many of the best rows.
constexpr Index candidates = 5;

struct KnownQuestion {
  size_t section;
  Id a, b, c, d;
};

double share(Index part, Index whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

// A row that is one of the three given words in another case is no answer, unless all the candidates are.
bool is_right(const KnownQuestion& question, std::span<const Neighbour> best, const WordMatcher& matcher) {
  Id answer = no_word;
  for (const Neighbour& each : best) {
    answer = matcher.earliest(each.row);
    if (answer != question.a && answer != question.b && answer != question.c) break;
  }
  return answer == question.d;
}

AnalogyScore pool(const std::vector<AnalogyScore>& sections) {
  AnalogyScore total;
  for (const AnalogyScore& each : sections) {
    total.right += each.right;
    total.answered += each.answered;
    total.unknown += each.unknown;
    total.questions += each.questions;
  }
  return total;
}

}  // namespace

double AnalogyScore::accuracy() const { return share(right, answered); }
double AnalogyScore::unknown_rate() const { return share(unknown, questions); }

AnalogySet read_analogies(const std::string& path) {
  LineReader in(path);
  AnalogySet set;
  set.name = in.name();
  Index skipped = 0, first_skipped = 0;
  for (std::string_view line; in.next(line);) {
    const std::vector<std::string_view> words = split_tokens(line);
    if (line.starts_with(": ")) {
      set.sections.emplace_back(trim(line.substr(2)));
    } else if (words.size() == 4) {
      if (set.sections.empty()) throw in.error("a question before any section; put a line ': NAME' above it");
      set.questions.push_back({set.sections.size() - 1, {}});
      std::copy(words.begin(), words.end(), set.questions.back().words.begin());
    } else if (!words.empty() && skipped++ == 0) {
      first_skipped = in.line_number();
    }
  }
  if (skipped > 0)
    warn("{}:{}: a question has four words, so this line is skipped ({} in all)", in.name(), first_skipped,
         skipped);
  if (set.questions.empty()) warn("{}: there are no questions; write each as a line 'a b c d'", in.name());
  return set;
}

AnalogyScores score_analogies(const AnalogySet& set, const WordVectors& units, const WordMatcher& matcher,
                              Method method, bool count_unknown) {
  std::vector<AnalogyScore> scores(set.sections.size());
  std::vector<KnownQuestion> known;
  std::vector<Query> queries;
  for (const auto& [section, words] : set.questions) {
    const Id a = matcher.find(words[0]), b = matcher.find(words[1]);
    const Id c = matcher.find(words[2]), d = matcher.find(words[3]);
    const bool is_known = a != no_word && b != no_word && c != no_word && d != no_word;
    ++scores[section].questions;
    if (is_known || count_unknown) ++scores[section].answered;
    if (is_known) {
      known.push_back({section, a, b, c, d});
      queries.push_back(analogy_query(a, b, c));
    } else {
      ++scores[section].unknown;
    }
  }
  Progress progress("answering", std::ssize(queries), "questions");
  search(units, queries, method, candidates, [&](Index i, std::span<const Neighbour> best) {
    if (is_right(known[i], best, matcher)) ++scores[known[i].section].right;
    progress.update(i);
  });
  return {scores, pool(scores)};
}

}  // namespace weft
