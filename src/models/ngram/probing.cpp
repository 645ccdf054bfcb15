// Builds and searches the hash tables of a back-off model.
#include "models/ngram/probing.h"

#include "base/machine.h"

namespace weft {
namespace {

// Tables are 40% full, so that a search seldom needs a second bucket.
size_t buckets_for(const NgramLevel& level) { return size_t{1} + level.size() * size_t{5} / 8; }

int bits_for(Node count) { return static_cast<int>(std::bit_width(static_cast<unsigned>(count))); }
int word_bits_of(const BackoffModel& model) { return bits_for(model.words().size()); }
int node_bits_of(const BackoffModel& model) {
  return bits_for(std::ranges::max(model.levels(), {}, &NgramLevel::size).size());
}

float backoff_of(const NgramLevel& level, Node node) {
  return level.backoffs.empty() ? 0 : level.backoffs[node];
}

bool can_change_score(std::span<const NgramLevel> levels, size_t k, Node node) {
  return k + 1 < levels.size() && (levels[k].backoffs[node] != 0 || levels[k + 1].after(node).size() > 0);
}

// `yes` where the mask is all ones, and `no` where it is 0. The compiler would make a branch of ?:.
float blend(int mask, float yes, float no) {
  return std::bit_cast<float>((std::bit_cast<int>(yes) & mask) | (std::bit_cast<int>(no) & ~mask));
}

}  // namespace

bool ProbingTables::fit(const BackoffModel& model) {
  constexpr size_t most_bytes = size_t{1} << 28;
  return model.order() <= NgramState::capacity && !model.is_quantized() && bytes_for(model) <= most_bytes &&
         word_bits_of(model) + 2 * node_bits_of(model) < 64;
}

size_t ProbingTables::bytes_for(const BackoffModel& model) {
  size_t buckets = 0;
  for (const NgramLevel& level : model.levels().subspan(1)) buckets += buckets_for(level);
  return buckets * sizeof(Bucket);
}

ProbingTables::ProbingTables(const BackoffModel& model)
    : word_bits_(word_bits_of(model)),
      value_bits_(node_bits_of(model) + 1),
      buckets_(new Bucket[bytes_for(model) / sizeof(Bucket)]) {
  advise_huge_pages(buckets_.get(), bytes_for(model));
  const std::span<const NgramLevel> levels = model.levels();
  for (Id word = 0; word < model.words().size(); ++word) {
    unigrams_.push_back({static_cast<std::uint32_t>(WordKey(model.words()[word]).hash),
                         can_change_score(levels, 0, word), levels[0].probabilities[word],
                         backoff_of(levels[0], word)});
  }
  Bucket* next = buckets_.get();
  for (size_t k = 1; k < levels.size(); next += tables_[k++].count) {
    tables_[k] = {next, buckets_for(levels[k])};
    fill(levels, k);
  }
}

// An entry is inserted some nodes after its bucket was prefetched.
void ProbingTables::fill(std::span<const NgramLevel> levels, size_t k) {
  constexpr Node delay = 16;
  const NgramLevel& level = levels[k];
  const Table table = tables_[k];
  std::fill_n(table.buckets, table.count, Bucket{});
  std::array<std::pair<Bucket*, Entry>, delay> waiting{};
  for (Node node = 0, context = 0; node < level.size() + delay; ++node) {
    auto& [bucket, entry] = waiting[node % delay];
    if (node >= delay) {
      while (bucket->entries.back().tag != 0) bucket = table.after(bucket);
      *std::ranges::find(bucket->entries, 0U, &Entry::tag) = entry;
    }
    if (node >= level.size()) continue;
    while (level.starts[context + 1] <= node) ++context;
    const std::uint64_t value = 2 * node + (can_change_score(levels, k, node) ? 1 : 0);
    entry = {key_of(context, level.words[node]) << value_bits_ | value, level.probabilities[node],
             backoff_of(level, node)};
    bucket = table.home_of(context, unigrams_[level.words[node]].hash);
    __builtin_prefetch(bucket, 1);
  }
}

// From the unigram up. No branch depends on whether an n-gram is there, since none could be predicted.
double ProbingTables::advance(const QueryState& from, Id word, QueryState& to) const {
  const QueryState before = from;
  const Unigram unigram = unigrams_[word];
  double backoffs = 0;
  float probability = unigram.probability;
  int length = static_cast<int>(unigram.matters);
  to.nodes[0] = word;
  to.backoffs[0] = unigram.backoff;
  for (int k = 1; k <= before.length; ++k) {
    const Node context = before.nodes[k - 1];
    const std::uint64_t key = key_of(context, word);
    Bucket* bucket = tables_[k].home_of(context, unigram.hash);
    int place = 0;  // in the bucket, from 1
    for (;; bucket = tables_[k].after(bucket)) {
      const auto has = [&](int at) { return int{bucket->entries[at].tag >> value_bits_ == key}; };
      place = context == no_node ? 0 : has(0) + 2 * has(1) + 3 * has(2) + 4 * has(3);
      if ((place | int{bucket->entries.back().tag == 0}) != 0) [[likely]]
        break;
    }
    const Entry entry = bucket->entries[(place - 1) & 3];
    const int is_found = -int{place != 0}, value = static_cast<int>(entry.tag & ((1U << value_bits_) - 1));
    backoffs =
        std::bit_cast<double>(std::bit_cast<Index>(backoffs + before.backoffs[k - 1]) & ~Index{is_found});
    probability = blend(is_found, entry.probability, probability);
    length += (k + 1 - length) & is_found & -(value & 1);
    to.nodes[k] = value >> 1 | ~is_found;  // -1 is no_node
    to.backoffs[k] = blend(is_found, entry.backoff, 0);
  }
  to.length = length;
  return natural_log(backoffs + probability);
}

SingleQueries::SingleQueries(const BackoffModel& model) : model_(model), fits_(ProbingTables::fit(model)) {
  constexpr size_t bytes_per_query = 1024;
  if (fits_) queries_left_ = static_cast<Index>(1 + ProbingTables::bytes_for(model) / bytes_per_query);
}

QueryState SingleQueries::start(bool bos) const {
  QueryState state{model_.start_state(bos)};
  set_backoffs(state);
  return state;
}

void SingleQueries::set_backoffs(QueryState& state) const {
  for (int k = 0; fits_ && k < state.length; ++k)
    state.backoffs[k] = state.nodes[k] == no_node ? 0 : model_.levels()[k].backoffs[state.nodes[k]];
}

double SingleQueries::advance_in_trie(const QueryState& from, Id word, QueryState& to) const {
  if (queries_left_.load(std::memory_order_relaxed) > 0 && --queries_left_ == 0 &&
      4 * static_cast<Index>(ProbingTables::bytes_for(model_)) < memory_left())
    ready_.store(&tables_.emplace(model_), std::memory_order_release);
  const double score = model_.advance(from, word, to);
  set_backoffs(to);
  return score;
}

}  // namespace weft
