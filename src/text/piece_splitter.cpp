// The cache of each word's pieces, and the conditions under which it is exact.
#include "text/piece_splitter.h"

#include <sentencepiece_processor.h>

#include <cfloat>

#include "base/unicode.h"

namespace weft {

PieceSplitter::PieceSplitter(const PieceModel& model) : shared_(examine(model)) {}

// A line's pieces are those of its words if no piece spans a space, and if each word is normalised as if it
// stood alone. The library does not show those settings, so a line that depends on them is tried both ways.
std::shared_ptr<const PieceSplitter::Shared> PieceSplitter::examine(const PieceModel& model) {
  const sentencepiece::SentencePieceProcessor& processor = *model.processor_;
  const auto shared = std::make_shared<Shared>(Shared{model});
  std::vector<Names> best;
  const bool is_unigram = processor.NBestEncode("a", 1, &best).ok();
  for (int id = 0; id < model.size(); ++id) {
    const std::string& piece = processor.IdToPiece(id);
    if (processor.IsControl(id) || processor.IsUnknown(id) || !shared->pieces.insert(piece).second) continue;
    if (is_unigram) shared->scores.push_back(processor.IsByte(id) ? NAN : processor.GetScore(id));
    shared->longest_piece = std::max(shared->longest_piece, piece.size());
    if (piece.find(PieceModel::space, 1) != std::string::npos || piece.find(' ') != std::string::npos)
      shared->keeps_words_apart = false;
  }

  const Tokens trial = {"a", "\u200B", "b\u00A0", "\u00A0c", "\U0010FFFD", "\U0010FFFD", "\u0301", "\x01"};
  Names apart;
  for (const std::string_view word : trial) {
    for (std::string& piece : processor.EncodeAsPieces(word)) apart.push_back(std::move(piece));
  }
  if (apart != processor.EncodeAsPieces(join_list(trial, " "))) shared->keeps_words_apart = false;
  return shared;
}

std::span<const Id> PieceSplitter::split(const Tokens& words) {
  constexpr Id most_words = 1 << 17;
  if (words_.size() + std::ssize(words) > most_words || unknown_runs_.memory() > Index{64} * most_words) {
    words_.clear();
    unknown_runs_ = {};
    entries_.clear();
    word_pieces_.clear();
  }
  line_.clear();
  if (shared_->keeps_words_apart && split_by_words(words)) return line_;
  line_.clear();
  encode(join_list(words, " "), line_);
  return line_;
}

// Returns false if that might not be exact, or gain nothing.
bool PieceSplitter::split_by_words(const Tokens& words) {
  constexpr size_t longest_word = 100;
  keys_.clear();
  for (const std::string_view word : words) {
    if (word.size() > longest_word) return false;
    words_.prefetch(keys_.emplace_back(word));
  }
  float cost = 0;
  for (const WordKey& key : keys_) {
    const auto [id, is_new] = words_.insert(key);
    if (is_new) entries_.push_back(learn(key.text));
    const Word& word = entries_[id];
    cost += word.cost;
    if (cost > word.most_cost) return false;
    for (std::uint32_t at = word.begin; at < word.end; ++at) line_.push_back(word_pieces_[at]);
  }
  return true;
}

void PieceSplitter::encode(const std::string& text, std::vector<Id>& ids) {
  for (const std::string& piece :
       model().processor_->EncodeAsPieces(model().uses_nfc() ? to_nfc(text) : text)) {
    const Id id = pieces().find(piece);
    ids.push_back(id != no_word ? id : pieces().size() + unknown_runs_.insert(piece).first);
  }
}

PieceSplitter::Word PieceSplitter::learn(std::string_view word) {
  constexpr float most_cost_of_unknown_byte = 40;
  const size_t begin = word_pieces_.size();
  encode(std::string(word), word_pieces_);
  const std::span<const Id> ids = std::span(word_pieces_).subspan(begin);
  Word entry{static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(word_pieces_.size())};

  const std::vector<float>& scores = shared_->scores;
  if (!scores.empty()) {
    double lead = HUGE_VAL;
    for (size_t first = 0, at = 0; at <= ids.size(); ++at) {
      if (at < ids.size() && ids[at] < pieces().size() && !std::isnan(scores[ids[at]])) {
        entry.cost += std::abs(scores[ids[at]]);
        continue;
      }
      if (at < ids.size())
        entry.cost += most_cost_of_unknown_byte * static_cast<float>(spelling(ids[at]).size());
      lead = std::min(lead, lead_over_other_splits(ids.subspan(first, at - first)));
      first = at + 1;
    }
    // Each of the two splits is rounded once for each piece, by at most half an epsilon of the sum.
    entry.most_cost = static_cast<float>(lead / (FLT_EPSILON * static_cast<double>(word.size() + 2)));
  }
  // This mark is dropped at the end of a line, but not before another word.
  if (word.find(PieceModel::space) != std::string_view::npos) entry.most_cost = -1;
  return entry;
}

// By Viterbi's search for the two best splits of the same text.
double PieceSplitter::lead_over_other_splits(std::span<const Id> ids) const {
  std::string text;
  double score = 0;
  for (const Id id : ids) {
    text += pieces()[id];
    score += shared_->scores[id];
  }
  std::vector<double> best(text.size() + 1, -HUGE_VAL), second = best;
  best[0] = 0;
  for (size_t begin = 0; begin < text.size(); ++begin) {
    const size_t last = best[begin] == -HUGE_VAL ? 0 : std::min(text.size(), begin + shared_->longest_piece);
    for (size_t end = begin + 1; end <= last; ++end) {
      const Id id = pieces().find(std::string_view(text).substr(begin, end - begin));
      if (id == no_word || std::isnan(shared_->scores[id])) continue;
      const double through = best[begin] + shared_->scores[id];
      second[end] =
          std::max({second[end], second[begin] + shared_->scores[id], std::min(best[end], through)});
      best[end] = std::max(best[end], through);
    }
  }
  return score - second.back();
}

}  // namespace weft
