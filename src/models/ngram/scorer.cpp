// Scoring with a back-off model, and the decoder of every model that sees only the last n - 1 words.
#include "models/ngram/scorer.h"

#include "base/threads.h"
#include "base/top_k.h"
#include "models/ngram/piece_text.h"

namespace weft {
namespace {

bool follows_longer_context(const NgramHistory& history, int length, Id word) {
  for (int longer = length + 1; longer <= history.length(); ++longer) {
    if (history.level_after(longer).find(history.context(longer), word) != no_node) return true;
  }
  return false;
}

// What the clones of a scorer with pieces share.
struct NgramPieces {
  NgramPieces(const BackoffModel& model, const PieceModel& pieces) : splitter(pieces) {
    for (Id id = 0; id < splitter.pieces().size(); ++id) ids.push_back(model.id_of(splitter.pieces()[id]));
  }

  PieceSplitter splitter;
  std::vector<Id> ids;  // the model's, for each piece
};

// log10 P of every word: each context's successors overwrite what the shorter contexts gave them.
void score_all_words(const NgramHistory& history, std::vector<double>& scores) {
  scores.resize(history.level_after(0).size());
  for (int length = 0; length <= history.length(); ++length) {
    double backoffs = 0;
    for (int longer = length + 1; longer <= history.length(); ++longer) backoffs += history.backoff(longer);
    const NgramLevel& level = history.level_after(length);
    const NodeRange range = level.after(history.context(length));
    for (Node node = range.begin; node < range.end; ++node)
      scores[level.words[node]] = backoffs + level.probabilities[node];
  }
}

class NgramScorer final : public FixedContextScorer {
 public:
  NgramScorer(std::shared_ptr<const BackoffModel> model, std::shared_ptr<const NgramPieces> pieces)
      : FixedContextScorer(model->words(), model->order() - 1),
        model_(std::move(model)),
        pieces_(std::move(pieces)),
        splitters_(1) {}

  std::unique_ptr<Scorer> clone() const override { return std::make_unique<NgramScorer>(model_, pieces_); }
  std::unique_ptr<IncrementalDecoder> make_decoder() const override {
    return std::make_unique<NgramScorer>(model_, pieces_);
  }
  Index unknown_type_count() const override { return model_->unknown_types(); }
  bool supports_unnormalized() const override { return false; }
  bool uses_subwords() const override { return pieces_ != nullptr; }

  std::vector<Id> encode(const Tokens& words) const override {
    if (!pieces_) return IncrementalDecoder::encode(words);
    PieceSplitter& splitter = splitter_of(0);
    std::vector<Id> ids;
    for (const Id piece : splitter.split(words)) ids.push_back(id_of(piece, splitter));
    return ids;
  }

  std::string decode(std::span<const Id> ids) const override {
    const std::string text = IncrementalDecoder::decode(ids);
    return pieces_ ? pieces_->splitter.model().join(split_tokens(text)) : text;
  }

  std::vector<SentenceScore> score(std::span<const Sentence> sentences,
                                   const ScoreRequest& request) override {
    constexpr Index grain = 32;  // sentences whose n-grams stay in the cache between lookup and scoring
    std::vector<SentenceScore> scores(sentences.size());
    splitters_.resize(std::max<size_t>(splitters_.size(), thread_count()));
    parallel_for_ranges(std::ssize(sentences), grain, [&](Index first, Index end, int worker) {
      const std::span<const Sentence> part = sentences.subspan(first, end - first);
      const NgramLookup lookup = pieces_ ? look_up_pieces(part, request, splitter_of(worker), &scores[first])
                                         : look_up(*model_, part, request);
      const std::vector<double> values = lookup.scores();
      for (Index i = first, position = 0; i < end; ++i) {
        position += lookup_prefix;
        if (!pieces_) scores[i].tokens.resize(sentences[i].tokens.size() + (request.ends ? 1 : 0));
        for (TokenScore& token : scores[i].tokens) {
          token.log_probability = natural_log(values[position]);
          token.is_known = lookup[position++] != model_->unknown();
        }
      }
    });
    add_best_words(sentences, request, scores);
    add_next_words(sentences, request, scores);
    return scores;
  }

  std::vector<double> log_probabilities(DecoderStates states, std::span<const Id> words) override {
    std::vector<double> scores, all;
    scores.reserve(words.size());
    for (const DecoderState& state : states) {
      const NgramHistory history(model_->levels(), state.context);
      const size_t count = words.size() / states.size();
      if (count > 16 + vocabulary().size() / size_t{8}) score_all_words(history, all);
      for (const Id given : words.subspan(scores.size(), count)) {
        const Id word = given == no_word ? model_->end() : given;  // eos(), if the ARPA file lacks </s>
        scores.push_back(natural_log(all.empty() ? history.score(word, history.length()) : all[word]));
      }
    }
    return scores;
  }

  std::vector<DecoderState> advance(DecoderStates from, std::span<const Id> words) override {
    std::vector<DecoderState> states;
    states.reserve(from.size());
    for (size_t i = 0; i < from.size(); ++i) states.push_back(extended(from[i].context, words.subspan(i, 1)));
    return states;
  }

  const std::shared_ptr<const BackoffModel>& model() const { return model_; }

 private:
  PieceSplitter& splitter_of(int worker) const {
    if (!splitters_[worker]) splitters_[worker] = std::make_unique<PieceSplitter>(pieces_->splitter.clone());
    return *splitters_[worker];
  }

  // A model that was trained on spm_encode's output knows runs of characters that have no piece.
  Id id_of(Id piece, const PieceSplitter& splitter) const {
    return piece < std::ssize(pieces_->ids) ? pieces_->ids[piece] : model_->id_of(splitter.spelling(piece));
  }

  // As look_up, and gives each score a token for each piece.
  NgramLookup look_up_pieces(std::span<const Sentence> sentences, const ScoreRequest& request,
                             PieceSplitter& splitter, SentenceScore* scores) const {
    const WordTable& known = splitter.pieces();
    std::vector<Id> ids;
    for (const Sentence& sentence : sentences) {
      const std::span<const Id> pieces = splitter.split(sentence.tokens);
      std::vector<TokenScore>& tokens = scores++->tokens;
      tokens.resize(pieces.size() + (request.ends ? 1 : 0));
      ids.insert(ids.end(), {no_word, request.starts ? model_->start() : no_word});
      for (size_t i = 0; i < pieces.size(); ++i) {
        ids.push_back(id_of(pieces[i], splitter));
        tokens[i].piece = pieces[i] < known.size() ? known[pieces[i]] : unknown_word;
      }
      if (!request.ends) continue;
      ids.push_back(model_->end());
      tokens.back().piece = sentence_end;
    }
    return {model_->levels(), std::move(ids)};
  }

  DecoderState extended(std::span<const Node> history, std::span<const Id> words) const {
    std::array<Node, max_ngram_order> nodes;
    int length = static_cast<int>(history.size());
    std::ranges::copy(history, nodes.begin());
    for (const Id word : words) extend_history(model_->levels(), nodes.data(), length, word);
    return {{nodes.begin(), nodes.begin() + length}};
  }

  DecoderState state_after(std::span<const Id> words, bool bos) const override {
    const size_t width = model_->order() - 1;
    if (words.size() >= width) return extended({}, words.last(width));
    return extended(decoder_state_of(*model_, model_->start_state(bos)).context, words);
  }

  std::vector<std::vector<ScoredWord>> most_probable(DecoderStates states, Index k) override {
    if (!top_k_) top_k_.emplace(*model_);
    std::vector<std::vector<ScoredWord>> best(states.size());
    parallel_for_ranges(std::ssize(states), /*grain=*/32, [&](Index first, Index end, int) {
      for (Index i = first; i < end; ++i) best[i] = top_k_->after({model_->levels(), states[i].context}, k);
    });
    return best;
  }

  const std::shared_ptr<const BackoffModel> model_;
  const std::shared_ptr<const NgramPieces> pieces_;                // null for a model of words
  mutable std::vector<std::unique_ptr<PieceSplitter>> splitters_;  // for each worker
  std::optional<NgramTopK> top_k_;  // made on first use, since it sorts the vocabulary
};

}  // namespace

std::vector<DecoderState> FixedContextScorer::start(std::span<const Sources> sentences, bool bos) {
  std::vector<DecoderState> states(sentences.size(), state_after({}, bos));
  return states;
}

std::vector<DecoderState> FixedContextScorer::advance(DecoderStates from, std::span<const Id> words) {
  std::vector<DecoderState> states(from.begin(), from.end());
  for (size_t i = 0; width_ > 0 && i < states.size(); ++i)
    *std::shift_left(states[i].context.begin(), states[i].context.end(), 1) = words[i];
  return states;
}

Candidates FixedContextScorer::top_k(DecoderStates states, Index k, std::span<const Id> banned) {
  const std::vector<double> ends = log_probabilities(states, std::vector<Id>(states.size(), eos()));
  Candidates candidates;
  for (size_t i = 0; std::vector<ScoredWord> & best : most_probable(states, k + std::ssize(banned))) {
    std::erase_if(best, [&](ScoredWord each) { return std::ranges::count(banned, each.word) > 0; });
    best.resize(k, {no_word, -std::numeric_limits<double>::infinity()});
    best.push_back({eos(), ends[i++]});
    for (const auto [word, score] : best) {
      candidates.words.push_back(word);
      candidates.log_probabilities.push_back(score);
    }
  }
  return candidates;
}

void FixedContextScorer::add_best_words(std::span<const Sentence> sentences, const ScoreRequest& request,
                                        std::span<SentenceScore> scores) {
  if (!request.best_words) return;
  std::vector<DecoderState> states;
  for (size_t i = 0; i < sentences.size(); ++i) {
    const std::vector<Id> words = encode(sentences[i].tokens);
    for (size_t length = 0; length < scores[i].tokens.size(); ++length)
      states.push_back(state_after(std::span(words).first(length), request.starts));
  }
  const std::vector<std::vector<ScoredWord>> best = most_probable(states, 1);
  for (size_t i = 0; SentenceScore & score : scores) {
    for (TokenScore& token : score.tokens) token.best_word = words_[best[i++].front().word];
  }
}

void FixedContextScorer::add_next_words(std::span<const Sentence> sentences, const ScoreRequest& request,
                                        std::span<SentenceScore> scores) {
  if (request.next_words == 0) return;
  std::vector<DecoderState> states;
  for (const Sentence& sentence : sentences)
    states.push_back(state_after(encode(sentence.tokens), request.starts));
  const std::vector<std::vector<ScoredWord>> best = most_probable(states, request.next_words);
  for (size_t i = 0; i < sentences.size(); ++i) {
    for (const auto [word, score] : best[i]) scores[i].next_words.push_back({words_[word], score});
  }
}

DecoderState FixedContextScorer::state_after(std::span<const Id> words, bool bos) const {
  DecoderState state{std::vector<Id>(width_, no_word)};
  const Index kept = std::min<Index>(width_, std::ssize(words));
  std::copy_n(words.rbegin(), kept, state.context.rbegin());
  if (bos && kept < width_) state.context[width_ - kept - 1] = bos_id;
  return state;
}

std::unique_ptr<Scorer> make_ngram_scorer(BackoffModel model, const PieceModel* pieces) {
  model.index();
  const std::optional<PieceModel> own = pieces_of(model);
  if (own) pieces = &*own;
  auto shared = pieces == nullptr ? nullptr : std::make_shared<NgramPieces>(model, *pieces);
  return std::make_unique<NgramScorer>(std::make_shared<BackoffModel>(std::move(model)), std::move(shared));
}

void attach_pieces(Scorers& scorers, const Names& paths, const std::string& pieces_path) {
  const PieceModel pieces = PieceModel::read(pieces_path);
  bool is_used = false;
  for (size_t i = 0; i < scorers.size(); ++i) {
    const std::shared_ptr<const BackoffModel> model = ngram_model_of(*scorers[i]);
    if (!model) continue;
    require_pieces(*model, input_name(paths[i]), pieces);
    scorers[i] = std::make_unique<NgramScorer>(model, std::make_shared<NgramPieces>(*model, pieces));
    is_used = true;
  }
  if (!is_used)
    throw UsageError("{} is for an n-gram model, and there is none; leave it out", option_name("spm"));
}

std::shared_ptr<const BackoffModel> backoff_model_of(const Scorer& scorer) {
  return scorer.uses_subwords() ? nullptr : ngram_model_of(scorer);
}

std::shared_ptr<const BackoffModel> ngram_model_of(const Scorer& scorer) {
  const auto* const ngram = dynamic_cast<const NgramScorer*>(&scorer);
  return ngram == nullptr ? nullptr : ngram->model();
}

DecoderState decoder_state_of(const BackoffModel& model, const NgramState& state) {
  std::vector<Node> nodes(state.length);
  nodes.resize(state.unpack(model.levels(), nodes.data()));
  return {std::move(nodes)};
}

NgramLookup look_up(const BackoffModel& model, std::span<const Sentence> sentences,
                    const ScoreRequest& request) {
  std::vector<Id> words;
  std::vector<WordKey> keys;
  for (const Sentence& sentence : sentences) {
    keys.clear();
    for (const std::string_view token : sentence.tokens) model.words().prefetch(keys.emplace_back(token));
    words.push_back(no_word);
    words.push_back(request.starts ? model.start() : no_word);
    for (const WordKey& key : keys) words.push_back(model.id_of(key));
    if (request.ends) words.push_back(model.end());
  }
  return {model.levels(), std::move(words)};
}

// After each word, nodes[k] is the n-gram of the last k + 1 words.
NgramHistory find_history(const BackoffModel& model, const DecoderState& state, std::vector<Node>& nodes) {
  nodes.assign(model.order() - 1, no_node);
  for (const Id id : std::span(state.context).last(nodes.size())) {
    const Id word = id == FixedContextScorer::bos_id ? model.start() : id;
    for (size_t k = nodes.size() - 1; k > 0; --k) nodes[k] = model.levels()[k].find(nodes[k - 1], word);
    nodes[0] = word;
  }
  return {model.levels(), nodes.data(), 1};
}

NgramTopK::NgramTopK(const BackoffModel& model, std::vector<bool> excluded) : excluded_(std::move(excluded)) {
  excluded_.resize(model.words().size());
  if (model.start() != no_word) excluded_[model.start()] = true;
  for (Id word = 0; word < model.words().size(); ++word) {
    if (!excluded_[word]) unigrams_.push_back({word, model.levels()[0].probabilities[word]});
  }
  std::sort(unigrams_.begin(), unigrams_.end(), std::mem_fn(&ScoredWord::beats));
}

// Visits the successors of each context, longest first. A word counts only under the longest that it follows.
std::vector<ScoredWord> NgramTopK::after(const NgramHistory& history, Index k) const {
  if (k == 0) return {};
  TopK<ScoredWord> top(k);
  const auto can_enter = [&](ScoredWord each) { return !top.is_full() || each.beats(top.worst()); };
  const auto consider = [&](ScoredWord each, int length) {
    if (!excluded_[each.word] && !follows_longer_context(history, length, each.word)) top.offer(each);
  };

  double backoffs = 0;
  for (int length = history.length(); length > 0; backoffs += history.backoff(length--)) {
    const NgramLevel& level = history.level_after(length);
    const NodeRange range = level.after(history.context(length));
    for (Node node = range.begin; node < range.end; ++node) {
      const ScoredWord each{level.words[node], backoffs + level.probabilities[node]};
      if (can_enter(each)) consider(each, length);
    }
  }
  for (ScoredWord each : unigrams_) {
    each.score += backoffs;
    if (!can_enter(each)) break;
    consider(each, 0);
  }
  std::vector<ScoredWord> best = std::move(top).ranking();
  for (ScoredWord& each : best) each.score = natural_log(each.score);
  return best;
}

}  // namespace weft
