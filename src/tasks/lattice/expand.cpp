// Lattice expansion, and the two ways in which it queries a model.
#include "tasks/lattice/expand.h"

#include <array>
#include <numeric>

#include "models/ngram/scorer.h"

namespace weft {

// A model whose states and words are numbers. It answers each distinct query once, since a lattice repeats
// its words with other times and pronunciations. State 0 is the start.
class WordScorer {
 public:
  struct Transition {
    Id from, word, to = 0;
    float score = 0;
  };

  virtual ~WordScorer() = default;

  // Whether paths with equal futures have equal states.
  virtual bool is_exact() const = 0;

  virtual Id id_of(std::string_view word) = 0;
  virtual bool is_unknown(Id word) const = 0;

  // Returns a transition, which is complete after evaluate(). The word may be end_of_utterance.
  Id request(Id state, Id word) {
    const std::array key = {state, word};
    const auto [id, is_new] = requests_.insert(key_bytes(&key));
    if (is_new) transitions_.push_back({state, word});
    return id;
  }

  const Transition& operator[](Id id) const { return transitions_[id]; }

  // A node has this state, and its arcs reach that depth.
  virtual void keep(Id /*state*/, Id /*depth*/) {}

  void evaluate(Id depth) { complete(std::exchange(done_, transitions_.size()), depth); }

  virtual void restart() {
    requests_.clear();
    transitions_.clear();
    done_ = 0;
  }

 protected:
  explicit WordScorer(double unknown_cost) : unknown_cost_(unknown_cost) {}

  // The transitions from `first` on.
  virtual void complete(size_t first, Id depth) = 0;

  float score_of(double log_probability, bool is_unknown_word) const {
    const double score = log_probability - (is_unknown_word ? unknown_cost_ : 0);
    return static_cast<float>(score > lowest_log_score ? score : lowest_log_score);
  }

  std::vector<Transition> transitions_;

 private:
  double unknown_cost_;
  WordTable requests_;
  size_t done_ = 0;
};

namespace {

// Numbers the words that a decoder tells apart, and has the tokens of each.
class EncodedWords {
 public:
  Id id_of(std::string_view word, const IncrementalDecoder& decoder) {
    Spellings spellings{decoder.encode({word}), decoder.encode_continuation({word})};
    std::vector<Id> key = spellings.first;
    key.push_back(no_word);
    key.insert(key.end(), spellings.later.begin(), spellings.later.end());
    const auto [id, is_new] = words_.insert(key_bytes(key.data(), key.size()));
    if (is_new) tokens_.push_back(std::move(spellings));
    return id;
  }

  std::span<const Id> operator[](Id word) const { return tokens_[word].later; }

  // In raw text, the first word of a line has no space before it.
  std::span<const Id> as_first(Id word) const { return tokens_[word].first; }

 private:
  struct Spellings {
    std::vector<Id> first, later;
  };

  WordTable words_;
  std::vector<Spellings> tokens_;
};

class BackoffWordScorer final : public WordScorer {
 public:
  BackoffWordScorer(const Scorer& scorer, double unknown_cost)
      : WordScorer(unknown_cost),
        model_(ngram_model_of(scorer)),
        splitter_(scorer.uses_subwords() ? scorer.make_decoder() : nullptr) {}

  bool is_exact() const override { return true; }
  Id id_of(std::string_view word) override {
    return splitter_ ? pieces_.id_of(word, *splitter_) : model_->id_of(word);
  }
  bool is_unknown(Id word) const override {
    return splitter_ ? std::ranges::count(pieces_[word], model_->unknown()) > 0 : word == model_->unknown();
  }

  void restart() override {
    WordScorer::restart();
    hashes_.clear();
    states_.clear();
    number_of(model_->start_state(/*bos=*/true));
  }

 private:
  void complete(size_t first, Id) override {
    for (Transition& each : std::span(transitions_).subspan(first)) {
      NgramState next;
      if (splitter_ && each.word != end_of_utterance) {
        next = states_[each.from];
        for (const Id piece : pieces_[each.word])
          each.score += score_of(model_->advance(next, piece, next), piece == model_->unknown());
      } else {
        const Id word = each.word == end_of_utterance ? model_->end() : each.word;
        each.score =
            score_of(model_->advance(states_[each.from], word, next), each.word == model_->unknown());
      }
      each.to = number_of(next);
    }
  }

  // A state whose hash is taken tries the next one.
  Id number_of(const NgramState& state) {
    for (size_t hash = state.hash();; ++hash) {
      const auto [id, is_new] = hashes_.insert(key_bytes(&hash));
      if (is_new) states_.push_back(state);
      if (states_[id] == state) return id;
    }
  }

  std::shared_ptr<const BackoffModel> model_;
  std::unique_ptr<IncrementalDecoder> splitter_;  // null for a model of words
  EncodedWords pieces_;
  WordTable hashes_;
  std::vector<NgramState> states_;
};

// State n + 1 follows transition n. The decoder computes it only if it survives pruning, and it is freed once
// the search has passed the nodes that have it.
class NetworkWordScorer final : public WordScorer {
 public:
  NetworkWordScorer(const Scorer& scorer, double unknown_cost)
      : WordScorer(unknown_cost), decoder_(scorer.make_decoder()), end_{decoder_->eos()} {}

  bool is_exact() const override { return false; }

  Id id_of(std::string_view word) override { return tokens_.id_of(word, *decoder_); }
  bool is_unknown(Id word) const override { return std::ranges::count(tokens_[word], decoder_->unk()) > 0; }

  void keep(Id state, Id depth) override {
    states_.resize(transitions_.size() + 1);
    if (states_[state].needed_until < 0) missing_.push_back(state - 1);
    states_[state].needed_until = std::max(states_[state].needed_until, depth);
  }

  void restart() override {
    WordScorer::restart();
    const Sources none;
    states_.assign(1, {decoder_->start({&none, 1}, /*bos=*/true).front(), 0});
    live_ = {0};
  }

 private:
  struct Held {
    DecoderState state{};
    Id needed_until = -1;  // a depth; -1 while the state is not computed
  };

  std::span<const Id> tokens_of(Id transition) const {
    const Id word = transitions_[transition].word;
    if (word == end_of_utterance) return end_;
    return transitions_[transition].from == 0 ? tokens_.as_first(word) : tokens_[word];
  }

  void complete(size_t first, Id depth) override {
    for (size_t i = 0; DecoderState & state : walk(missing_, /*scores=*/false))
      states_[live_.emplace_back(missing_[i++] + 1)].state = std::move(state);
    missing_.clear();

    std::vector<Id> pending(transitions_.size() - first);
    std::iota(pending.begin(), pending.end(), static_cast<Id>(first));
    for (const Id id : pending) transitions_[id].to = id + 1;
    walk(pending, /*scores=*/true);

    std::erase_if(live_, [&](Id state) {
      if (states_[state].needed_until <= depth) states_[state] = {};
      return states_[state].needed_until < 0;
    });
  }

  // Takes each transition through the subwords of its word. Either scores them, or returns the last states.
  std::vector<DecoderState> walk(std::span<const Id> ids, bool scores) {
    std::vector<DecoderState> states;
    std::vector<size_t> rows(ids.size());
    std::iota(rows.begin(), rows.end(), 0);
    for (const Id id : ids) states.push_back(states_[transitions_[id].from].state);
    for (size_t position = 0; !rows.empty(); ++position) {
      std::vector<DecoderState> from;
      std::vector<Id> tokens;
      const auto select = [&](size_t least_length) {
        std::erase_if(rows, [&](size_t row) { return tokens_of(ids[row]).size() < least_length; });
        from.clear();
        tokens.clear();
        for (const size_t row : rows) {
          from.push_back(states[row]);
          tokens.push_back(tokens_of(ids[row])[position]);
        }
      };
      select(position + 1);
      if (scores) {
        for (size_t i = 0; const double each : log_probabilities(from, tokens)) {
          transitions_[ids[rows[i]]].score += score_of(each, tokens[i] == decoder_->unk());
          ++i;
        }
        select(position + 2);
      }
      if (rows.empty()) break;
      for (size_t i = 0; DecoderState & next : decoder_->advance(from, tokens))
        states[rows[i++]] = std::move(next);
    }
    return states;
  }

  // A recurrent state costs a whole softmax, so the adjacent queries of one become a row of a matrix.
  std::vector<double> log_probabilities(DecoderStates states, std::span<const Id> tokens) {
    constexpr size_t most_rows = 512;
    if (states.empty()) return {};
    if (!states.front().batch) return decoder_->log_probabilities(states, tokens);
    std::vector<double> scores;
    while (scores.size() < states.size()) {
      std::vector<DecoderState> rows;
      std::vector<size_t> starts = {scores.size()};
      size_t columns = 0;
      while (starts.back() < states.size() && rows.size() < most_rows) {
        size_t end = starts.back();
        for (rows.push_back(states[end]); end < states.size() && states[end] == rows.back();) ++end;
        columns = std::max(columns, end - starts.back());
        starts.push_back(end);
      }
      std::vector<Id> matrix(rows.size() * columns, end_.front());
      for (size_t row = 0; row < rows.size(); ++row)
        std::copy_n(&tokens[starts[row]], starts[row + 1] - starts[row], &matrix[row * columns]);
      const std::vector<double> found = decoder_->log_probabilities(rows, matrix);
      for (size_t row = 0; row < rows.size(); ++row)
        std::copy_n(&found[row * columns], starts[row + 1] - starts[row], std::back_inserter(scores));
    }
    return scores;
  }

  std::unique_ptr<IncrementalDecoder> decoder_;
  std::vector<Id> end_;
  EncodedWords tokens_;
  std::vector<Held> states_;
  std::vector<Id> live_;     // the states that are computed
  std::vector<Id> missing_;  // the transitions whose states are needed and not computed
};

}  // namespace

void ExpandedLattice::add_features(Id arc, std::span<double> features) const {
  const LatticeArc& original = lattice->arcs[arcs[arc].original];
  features[acoustic_feature] += original.acoustic;
  features[first_pass_feature] += original.first_pass;
  features[words_feature] += original.word >= 0 ? 1 : 0;
  for (size_t model = 0; model < models; ++model) {
    const double score = model_scores[arc * models + model];
    if (first_model_feature + model < features.size())
      features[first_model_feature + model] += score;
    else
      features[first_pass_feature] -= score;
  }
}

std::vector<double> ExpandedLattice::backward_scores() const {
  std::vector<double> backward(nodes(), -HUGE_VAL);
  backward.back() = 0;
  for (Id node = nodes() - 2; node >= 0; --node) {
    for (Id arc = first_arc[node]; arc < first_arc[node + 1]; ++arc) {
      if (arcs[arc].to >= 0)
        backward[node] = std::max(backward[node], arcs[arc].score + backward[arcs[arc].to]);
    }
  }
  return backward;
}

struct LatticeExpander::Search {
  ExpandedLattice& out;
  const Lattice& lattice;
  ArcGroups entering{lattice.arcs, lattice.nodes(), &LatticeArc::to};
  std::vector<double> model_weights{};
  std::vector<Id> words{};           // [word of the lattice, model]
  std::vector<Id> first_node = {0};  // CSR offsets: the expanded nodes of each node that is done
  std::vector<double> forward{};     // of each expanded node
  std::vector<Id> states{};          // [expanded node, width]
  std::vector<Id> transitions{};     // [expanded arc, model]; -1 for an arc without a word

  // Half of the memory gives every node the same number of states. The other half goes to those that need
  // more, first come, first served.
  Index assured_states = 1, spare_arcs = 0;

  Id next_node() const { return static_cast<Id>(first_node.size()) - 1; }
};

LatticeExpander::LatticeExpander(const LatticeModels& models, const ExpansionSettings& settings)
    : settings_(settings) {
  std::vector<const Scorer*> all = models.scorers;
  if (models.old != nullptr) all.push_back(models.old);
  for (const Scorer* scorer : all) {
    if (scorer->sources() > 0)
      throw UsageError("a lattice has no source for a translation model; give a language model");
    const double cost =
        settings.shares_unknown ? std::log(static_cast<double>(scorer->unknown_type_count())) : 0;
    if (ngram_model_of(*scorer))
      scorers_.push_back(std::make_unique<BackoffWordScorer>(*scorer, cost));
    else
      scorers_.push_back(std::make_unique<NetworkWordScorer>(*scorer, cost));
    has_network_ = has_network_ || !scorers_.back()->is_exact();
  }
  width_ = scorers_.size() + (has_network_ ? settings.history : 0);
  state_.resize(width_);
}

LatticeExpander::~LatticeExpander() = default;

bool LatticeExpander::knows(std::string_view word) {
  return std::ranges::none_of(scorers_,
                              [&](const auto& each) { return each->is_unknown(each->id_of(word)); });
}

void LatticeExpander::expand(std::span<ExpandedLattice> batch) {
  // At worst each arc brings a node, a key, and a query and a state of each model, in tables that have just
  // doubled.
  const auto bytes_per_arc = static_cast<Index>(192 + 256 * scorers_.size() + 16 * width_);
  const Index half_of_arcs = std::min<Index>(settings_.memory / bytes_per_arc, WordTable::most_words / 2) / 2;
  std::vector<Search> searches;
  Id deepest = 0;
  for (ExpandedLattice& each : batch) {
    const Lattice& lattice = *each.lattice;
    searches.push_back({each, lattice});
    Search& search = searches.back();
    each.models = scorers_.size();
    each.first_arc = {0};
    search.model_weights.assign(each.weights.begin() + first_model_feature, each.weights.end());
    search.model_weights.resize(scorers_.size(), -each.weights[first_pass_feature]);
    for (Id word = 0; word < lattice.words.size(); ++word) {
      for (const auto& scorer : scorers_) search.words.push_back(scorer->id_of(lattice.words[word]));
    }
    search.assured_states = std::max<Index>(1, half_of_arcs / std::ssize(lattice.arcs));
    search.spare_arcs = half_of_arcs;
    deepest = std::max(deepest, lattice.depths.back());
  }

  keys_.clear();
  places_.clear();
  serial_ = 0;
  for (const auto& scorer : scorers_) scorer->restart();
  for (Id depth = 0; depth <= deepest; ++depth) {
    for (Search& search : searches) {
      for (Id node = search.next_node();
           node < search.lattice.nodes() && search.lattice.depths[node] == depth; ++node) {
        merge_arcs_into(search, node);
        add_nodes(search, node);
        add_arcs(search, node);
      }
    }
    for (const auto& scorer : scorers_) scorer->evaluate(depth);
  }
}

// Sets state_ to the state at the end of an expanded arc.
inline void LatticeExpander::follow(const Search& search, Id from, Id arc, Id word) {
  const size_t models = scorers_.size();
  for (size_t i = 0; i < width_; ++i) {
    if (word == no_word)
      state_[i] = search.states[from * width_ + i];
    else if (i < models)
      state_[i] = (*scorers_[i])[search.transitions[arc * models + i]].to;
    else
      state_[i] = i + 1 < width_ ? search.states[from * width_ + i + 1] : word;
  }
}

// The index in merged_ of the states that state_ may merge with, or the next free one.
inline Id LatticeExpander::place_of_state() {
  Id key = width_ > 0 ? state_[0] : 0;  // a lone back-off model needs no hash table
  if (width_ > 1 || has_network_) {
    key_.clear();
    for (size_t i = 0; i < width_; ++i) {
      if (i >= scorers_.size() || scorers_[i]->is_exact()) key_.push_back(state_[i]);
    }
    key = keys_.insert(key_bytes(key_.data(), key_.size())).first;
  }
  if (key >= std::ssize(places_)) places_.resize(2 * static_cast<size_t>(key) + 1);
  if (places_[key].serial != serial_) places_[key] = {serial_, static_cast<Id>(merged_.size())};
  return places_[key].index;
}

// Scores the arcs, and leaves in each the index of its state in merged_.
void LatticeExpander::merge_arcs_into(Search& search, Id node) {
  ExpandedLattice& out = search.out;
  const size_t models = scorers_.size();
  merged_.clear();
  entering_.clear();
  if (node == 0) merged_.push_back({0, -1, -1});
  ++serial_;
  for (const Id index : search.entering.of(node)) {
    const LatticeArc& original = search.lattice.arcs[index];
    const double own_score = out.weights[acoustic_feature] * original.acoustic +
                             out.weights[first_pass_feature] * original.first_pass +
                             (original.word >= 0 ? out.weights[words_feature] : 0);
    const Id offset = index - search.lattice.first_arc[original.from];
    for (Id from = search.first_node[original.from]; from < search.first_node[original.from + 1]; ++from) {
      const Id arc = out.first_arc[from] + offset;
      double score = own_score;
      for (size_t i = 0; original.word != no_word && i < models; ++i) {
        out.model_scores[arc * models + i] = (*scorers_[i])[search.transitions[arc * models + i]].score;
        score += search.model_weights[i] * out.model_scores[arc * models + i];
      }
      follow(search, from, arc, original.word);
      const Id place = original.word == end_of_utterance ? 0 : place_of_state();
      const Merged path{search.forward[from] + score, from, arc};
      if (place == std::ssize(merged_)) merged_.push_back(path);
      if (path.forward > merged_[place].forward) merged_[place] = path;
      out.arcs[arc] = {place, index, score};
      entering_.push_back(arc);
    }
  }
}

// Makes an expanded node of each state that survives pruning.
void LatticeExpander::add_nodes(Search& search, Id node) {
  const Index degree = std::max(search.lattice.out_degree(node), 1);
  Index kept = has_network_ ? std::min<Index>(std::ssize(merged_), settings_.beam) : std::ssize(merged_);
  if (kept > search.assured_states) {
    const Index extra = std::min(kept - search.assured_states, search.spare_arcs / degree);
    search.spare_arcs -= extra * degree;
    search.out.exceeded_memory = search.out.exceeded_memory || search.assured_states + extra < kept;
    kept = search.assured_states + extra;
  }
  ranking_.resize(merged_.size());
  std::iota(ranking_.begin(), ranking_.end(), 0);
  if (kept < std::ssize(merged_)) {
    std::ranges::partial_sort(ranking_, ranking_.begin() + kept, {},
                              [&](Id i) { return std::pair(-merged_[i].forward, i); });
  }
  for (const Id i : std::span(ranking_).first(kept)) {
    Merged& each = merged_[i];
    each.node = static_cast<Id>(search.forward.size());
    search.forward.push_back(each.forward);
    if (node == 0) {
      state_.assign(scorers_.size(), 0);
      state_.resize(width_, no_word);
    } else {
      follow(search, each.from, each.arc, search.lattice.arcs[search.out.arcs[each.arc].original].word);
    }
    search.states.insert(search.states.end(), state_.begin(), state_.end());
  }
  for (const Id arc : entering_) search.out.arcs[arc].to = merged_[search.out.arcs[arc].to].node;
  search.first_node.push_back(static_cast<Id>(search.forward.size()));
}

// Gives each new node the arcs of the lattice's, and asks the models for their scores.
void LatticeExpander::add_arcs(Search& search, Id node) {
  ExpandedLattice& out = search.out;
  const std::span<const LatticeArc> leaving = search.lattice.arcs_from(node);
  const size_t models = scorers_.size();
  Id reach = -1;
  for (const LatticeArc& arc : leaving) reach = std::max(reach, search.lattice.depths[arc.to]);
  for (Id from = search.first_node[node]; from < search.first_node[node + 1]; ++from) {
    const Id* const state = search.states.data() + from * width_;
    for (size_t i = 0; has_network_ && reach >= 0 && i < models; ++i) scorers_[i]->keep(state[i], reach);
    for (const LatticeArc& arc : leaving) {
      for (size_t i = 0; i < models; ++i) {
        const Id word = arc.word < 0 ? arc.word : search.words[arc.word * models + i];
        search.transitions.push_back(word == no_word ? -1 : scorers_[i]->request(state[i], word));
      }
    }
    out.first_arc.push_back(out.first_arc.back() + static_cast<Id>(leaving.size()));
  }
  out.arcs.resize(out.first_arc.back());
  out.model_scores.resize(search.transitions.size());
}

}  // namespace weft
