// Converts, normalises, interpolates and restricts back-off models.
#include "models/ngram/editable_model.h"

#include <numeric>

#include "base/logging.h"
#include "base/machine.h"
#include "base/threads.h"

namespace weft {
namespace {

void require_memory_to_edit(Index ngrams) {
  constexpr double bytes_per_ngram = 48;  // with the back-off model that it becomes
  require_memory(static_cast<double>(ngrams) * bytes_per_ngram, "changing the model",
                 "start from smaller models, or use a larger machine");
}

template <class T, class Values, class Convert = std::identity>
std::vector<T> converted(const Values& values, Convert convert = {}) {
  std::vector<T> result(values.size());
  for (size_t i = 0; i < result.size(); ++i) result[i] = convert(values[i]);
  return result;
}

// Of an NgramLevel or NgramArrays for each order.
template <class Levels>
void add_levels(const Levels& levels, EditableModel& model) {
  const auto plain = [](double log10) { return std::exp(natural_log(std::min(log10, 99.0))); };
  const Id start = model.words.find(sentence_start);
  for (const auto& from : levels) {
    EditableLevel& level = model.add_level({converted<Node>(from.starts), converted<Id>(from.words)});
    parallel_for_each(level.size(), /*grain=*/4096, [&](Index node) {
      level.probabilities[node] = level.words[node] == start ? 0 : plain(from.probabilities[node]);
      if (!from.backoffs.empty()) level.backoffs[node] = plain(from.backoffs[node]);
    });
  }
}

// Quantised values do not sum to 1. Scaling each distribution as a whole spreads that error, whereas a new
// back-off weight would have to take it all.
void rescale(EditableModel& model) {
  for (int length = 2; length <= model.order(); ++length) {
    EditableLevel &level = model.levels[length], &shorter = model.levels[length - 1];
    parallel_for_each(level.contexts(), /*grain=*/1024, [&](Index context) {
      const Node begin = level.starts[context], end = level.starts[context + 1];
      double listed = 0, lower_left = 1;
      for (Node node = begin; node < end; ++node) {
        listed += level.probabilities[node];
        lower_left -= shorter.probabilities[level.suffixes[node]];
      }
      const double total = listed + shorter.backoffs[context] * std::max(lower_left, 0.0);
      if (total <= 0) return;
      shorter.backoffs[context] /= total;
      for (Node node = begin; node < end; ++node) level.probabilities[node] /= total;
    });
  }
}

// `linked` has the n-grams of `levels`.
DetachedNgrams missing_suffixes(std::span<const NgramLevel> levels, const EditableModel& linked) {
  const auto is_listed = [&](std::span<const Id> words) {
    Node node = 0;
    for (size_t k = 0; k < words.size(); ++k) node = levels[k].find(node, words[k]);
    return node != no_node;
  };
  DetachedNgrams missing;
  for (int length = 3; length <= linked.order(); ++length) {
    NgramCursor cursor(levels.first(length));
    for (Node node = 0; node < linked.levels[length].size(); ++node) {
      if (linked.levels[length].suffixes[node] != no_node) continue;
      for (auto words = cursor.words_of(node).subspan(1); !is_listed(words); words = words.subspan(1))
        missing.try_emplace({words.begin(), words.end()});
    }
  }
  return missing;
}

// Ends the successors of a context, which begin at the last start, in order and without repeats.
void close_context(EditableLevel& level) {
  const auto first = level.words.begin() + level.starts.back();
  std::sort(first, level.words.end());
  level.words.erase(std::unique(first, level.words.end()), level.words.end());
  if (std::ssize(level.words) > max_ngrams)
    throw Error("a model can have {} n-grams of each order; prune the models first", show_count(max_ngrams));
  level.starts.push_back(level.size());
}

// Follows the levels of a mixture in one of its models.
class InterpolatedMember {
 public:
  InterpolatedMember(const EditableModel& model, const WordTable& all_words)
      : model_(model),
        mixed_ids_(all_words.find_all(model.words)),
        own_ids_(model.words.find_all(all_words)) {}

  // Appends the words that the model lists after a context of the last level.
  void add_successors(Node context, std::vector<Id>& words) const {
    if (length_ >= model_.order() || !is_known_[context] || nodes_[context] == no_node) return;
    const EditableLevel& own = model_.levels[length_ + 1];
    for (Node node = own.starts[nodes_[context]]; node < own.starts[nodes_[context] + 1]; ++node)
      words.push_back(mixed_ids_[own.words[node]]);
  }

  // Returns the model's probability of each n-gram of the next level.
  std::span<const double> advance(const EditableLevel& mixed) {
    const bool has_level = ++length_ <= model_.order();
    const Id unknown = model_.words.find(unknown_word);
    std::vector<Node> nodes(mixed.size(), no_node);
    std::vector<char> is_known(mixed.size());
    std::vector<double> probabilities(mixed.size());
    parallel_for_each(mixed.contexts(), /*grain=*/1024, [&](Index context) {
      const Node own_context = has_level ? nodes_[context] : no_node;
      const double backoff = own_context == no_node ? 1 : model_.levels[length_ - 1].backoffs[own_context];
      for (Node node = mixed.starts[context]; node < mixed.starts[context + 1]; ++node) {
        const Id word = own_ids_[mixed.words[node]];
        if (has_level)
          nodes[node] = model_.levels[length_].view().find(own_context, word == no_word ? unknown : word);
        if (word == no_word) continue;
        is_known[node] = is_known_[context];
        probabilities[node] = nodes[node] == no_node ? backoff * probabilities_[mixed.suffixes[node]]
                                                     : model_.levels[length_].probabilities[nodes[node]];
      }
    });
    nodes_ = std::move(nodes);
    is_known_ = std::move(is_known);
    return probabilities_ = std::move(probabilities);
  }

 private:
  const EditableModel& model_;
  std::vector<Id> mixed_ids_, own_ids_;
  int length_ = 0;                    // of the last level, for each n-gram of which there are:
  std::vector<Node> nodes_ = {0};     // its node in the model, with <unk> for unknown words
  std::vector<char> is_known_ = {1};  // whether it has no such words
  std::vector<double> probabilities_ = {1};
};

}  // namespace

EditableModel::EditableModel(const BackoffModel& model)
    : words(model.words()), unknown_types(model.unknown_types()) {
  add_levels(model.levels(), *this);
  DetachedNgrams missing = missing_suffixes(model.levels(), *this);
  if (!missing.empty()) {
    levels.resize(1);
    std::vector<NgramArrays> arrays;
    for (const NgramLevel& level : model.levels()) {
      arrays.push_back({converted<Node>(level.starts), converted<Id>(level.words),
                        converted<float>(level.probabilities), converted<float>(level.backoffs)});
    }
    insert_detached(std::move(missing), arrays);
    add_levels(arrays, *this);
  }
  if (model.is_quantized()) rescale(*this);
}

BackoffModel EditableModel::to_backoff_model() && {
  const auto logarithm = [](double value) { return static_cast<float>(std::log10(std::max(value, 1e-99))); };
  while (order() > 2 && levels.back().size() == 0) levels.pop_back();  // KenLM needs two orders
  std::vector<NgramArrays> arrays;
  for (int length = 1; length <= order(); ++length) {
    EditableLevel level = std::move(levels[length]);
    if (length == order()) level.backoffs.clear();
    for (double& probability : level.probabilities) probability = std::min(probability, 1.0);
    arrays.push_back({std::move(level.starts), std::move(level.words),
                      converted<float>(level.probabilities, logarithm),
                      converted<float>(level.backoffs, logarithm)});
  }
  return {words, std::move(arrays), unknown_types};
}

EditableLevel& EditableModel::add_level(EditableLevel level) {
  require_memory_to_edit(level.size());
  level.suffixes.assign(level.size(), 0);
  level.probabilities.resize(level.size());
  level.backoffs.resize(level.size(), 1);
  if (order() > 0) {  // the suffix of hw continues the suffix of h with w
    const EditableLevel& shorter = levels.back();
    for (Node context = 0; context < level.contexts(); ++context) {
      std::fill(level.suffixes.begin() + level.starts[context],
                level.suffixes.begin() + level.starts[context + 1], shorter.suffixes[context]);
    }
    shorter.view().find_all(level.suffixes, level.words);
  }
  return levels.emplace_back(std::move(level));
}

// backoff(h) = (1 - sum of P(w | h)) / (1 - sum of P(w | h')), over the words that are listed after h.
void EditableModel::normalize(int length) {
  constexpr double negligible = 1e-12, rounding = 1e-8;  // a file's probabilities can leave nothing over
  EditableLevel &level = levels[length], &shorter = levels[length - 1];
  parallel_for_each(level.contexts(), /*grain=*/1024, [&](Index context) {
    const Node begin = level.starts[context], end = level.starts[context + 1];
    double listed = 0, lower_left = length == 1 ? 0 : 1;
    for (Node node = begin; node < end; ++node) {
      listed += level.probabilities[node];
      lower_left -= shorter.probabilities[level.suffixes[node]];
    }
    const double left = lower_left < negligible ? 0 : std::max(1 - listed, rounding * lower_left);
    shorter.backoffs[context] = left == 0 ? 1 : left / lower_left;
    for (Node node = begin; node < end && listed > 0; ++node)
      level.probabilities[node] *= (1 - left) / listed;
  });
}

void export_arpa(const BackoffModel& model, OutputFile& out) {
  model.is_quantized() ? write_arpa(EditableModel(model).to_backoff_model(), out) : write_arpa(model, out);
}

EditableModel interpolate_models(std::span<const EditableModel> models, std::span<const double> weights) {
  EditableModel mixed;
  std::vector<size_t> used;  // a word that only a model of weight 0 knows would have no probability
  int order = 0;
  double unknown = 0, unknown_share = 0;
  for (size_t i = 0; i < models.size(); ++i) {
    if (weights[i] == 0) continue;
    used.push_back(i);
    const EditableModel& model = models[i];
    order = std::max(order, model.order());
    for (Id id = 0; id < model.words.size(); ++id) mixed.words.insert(model.words[id]);
    const double own = weights[i] * model.levels[1].probabilities[model.words.find(unknown_word)];
    unknown += own;
    unknown_share += own / static_cast<double>(model.unknown_types);
  }
  // An unknown word gets the weighted sum of its shares in the models.
  if (unknown_share > 0) mixed.unknown_types = std::llround(std::min(unknown / unknown_share, 1e18));

  std::vector<InterpolatedMember> members;
  members.reserve(used.size());
  for (const size_t i : used) members.emplace_back(models[i], mixed.words);
  Progress progress("interpolating", order, "orders");
  for (int length = 1; length <= order; progress.update(length++)) {
    EditableLevel united;
    for (Node context = 0; context < mixed.levels.back().size(); ++context) {
      for (const InterpolatedMember& member : members) member.add_successors(context, united.words);
      close_context(united);
    }
    EditableLevel& level = mixed.add_level(std::move(united));
    for (size_t i = 0; i < members.size(); ++i) {
      const std::span<const double> own = members[i].advance(level);
      for (Node node = 0; node < level.size(); ++node)
        level.probabilities[node] += weights[used[i]] * own[node];
    }
    mixed.normalize(length);
  }
  return mixed;
}

// A context that lists a dropped word lists <unk> instead, so the kept words keep their probabilities.
EditableModel restrict_vocabulary(const EditableModel& model, const WordTable& kept) {
  EditableModel result;
  for (Id id = 0; id < model.words.size(); ++id) {
    const std::string_view word = model.words[id];
    if (kept.find(word) != no_word || word == sentence_start || word == sentence_end || word == unknown_word)
      result.words.insert(word);
  }
  result.unknown_types = model.unknown_types + model.words.size() - result.words.size();
  const Id unknown = result.words.find(unknown_word);
  const std::vector<Id> old_ids = model.words.find_all(result.words);
  std::vector<Id> new_ids = result.words.find_all(model.words);
  std::ranges::replace(new_ids, no_word, unknown);

  std::vector<Node> contexts = {0};  // the old node of each n-gram of the last level; a new one has none
  for (int length = 1; length <= model.order(); ++length) {
    const EditableLevel &old = model.levels[length], &old_shorter = model.levels[length - 1];
    EditableLevel renamed;
    for (const Node context : contexts) {
      const NodeRange range = old.view().after(context);
      for (Node node = range.begin; node < range.end; ++node)
        renamed.words.push_back(new_ids[old.words[node]]);
      close_context(renamed);
    }
    EditableLevel& level = result.add_level(std::move(renamed));
    std::vector<Node> nodes(level.size());
    for (Node context = 0; context < level.contexts(); ++context) {
      const NodeRange range = old.view().after(contexts[context]);
      const double backoff = length == 1 || range.size() == 0 ? 0 : old_shorter.backoffs[contexts[context]];
      double listed = 0, lower = 0;  // of the words that become <unk>
      for (Node node = range.begin; node < range.end; ++node) {
        if (new_ids[old.words[node]] != unknown) continue;
        listed += old.probabilities[node];
        lower += old_shorter.probabilities[old.suffixes[node]];
      }
      for (Node node = level.starts[context]; node < level.starts[context + 1]; ++node) {
        nodes[node] = old.view().find(contexts[context], old_ids[level.words[node]]);
        const double unlisted = result.levels[length - 1].probabilities[level.suffixes[node]] - lower;
        level.probabilities[node] = level.words[node] == unknown ? listed + backoff * std::max(unlisted, 0.0)
                                                                 : old.probabilities[nodes[node]];
      }
    }
    contexts = std::move(nodes);
    result.normalize(length);
  }
  return result;
}

}  // namespace weft
