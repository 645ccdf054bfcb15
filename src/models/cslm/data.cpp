// The training data of a continuous-space language model.
#include "models/cslm/data.h"

#include "base/threads.h"
#include "dist/ranks.h"
#include "train/loop.h"

namespace weft {
namespace {

// Evenly spaced spans. The exchange algorithm needs up to 32 bytes for each token.
std::vector<Id> sample_for_classes(const StoredText& text, Index memory) {
  constexpr Index chunk = 1024, bytes_per_token = 32, max_tokens = 1 << 28;
  const Index chunks = divide_up(std::min({text.size(), memory / bytes_per_token, max_tokens}), chunk);
  const Index distance = text.size() / chunks;
  std::vector<Id> sample;
  sample.reserve(chunks * chunk);
  for (Index i = 0; i < chunks; ++i) {
    text.visit({i * distance, std::min(chunk, distance)},
               [&](std::span<const Id> piece) { sample.insert(sample.end(), piece.begin(), piece.end()); });
  }
  return sample;
}

// An example takes up to 12 bytes on the device, and 8 in the window that is read ahead. A window above the
// cap would not be shuffled any better, and would keep the first step waiting.
Index examples_of_window(Index memory, Index epoch, Index batch) {
  constexpr Index bytes_per_example = 32, largest = 1 << 23;
  return round_up(std::min({memory / bytes_per_example, largest, epoch}), batch);
}

}  // namespace

Index TrainingText::examples() const {
  Index sum = 0;
  for (const CorpusShare share : shares) sum += share.taken;
  return sum;
}

std::vector<Id> hold_out(StoredText& text, Id end, std::uint64_t key) {
  const HoldOut choice(text.lines(), key, option_name("valid"));
  std::vector<Id> held;
  std::vector<TextRange> held_lines;
  Index at = 0, line = 0, line_begin = 0;
  bool is_held = choice.takes(line);
  text.visit([&](std::span<const Id> piece) {
    for (const Id id : piece) {
      ++at;
      if (is_held) held.push_back(id);
      if (id != end) continue;
      if (is_held) held_lines.push_back({line_begin, at - line_begin});
      line_begin = at;
      is_held = ++line < text.lines() && choice.takes(line);
    }
  });
  text.erase_lines(held_lines);
  return held;
}

std::vector<CorpusShare> weigh_corpora(std::span<const Index> file_ends, std::span<const double> weights) {
  constexpr double past_rounding = 1 + 1e-15;  // so that 0.29 of 100 is 29
  std::vector<CorpusShare> shares;
  Index begin = 0;
  for (size_t file = 0; file < file_ends.size(); begin = file_ends[file++]) {
    const Index size = file_ends[file] - begin;
    const double weight = weights.empty() ? 1 : weights[file];
    const auto taken = static_cast<Index>(static_cast<double>(size) * weight * past_rounding);
    if (taken > 0) shares.push_back({begin, size, taken});
  }
  if (shares.empty())
    throw Error("an epoch would have no examples; give more text, or raise {}",
                option_name("corpus-weights"));
  return shares;
}

std::vector<Id> find_classes(const ClassChoice& choice, const Vocabulary& vocabulary, TrainingText& text) {
  if (!choice.path.empty()) return choice.find(vocabulary, {});
  if (text.window_memory > 0)
    return choice.find(vocabulary, sample_for_classes(text.ids, text.window_memory));
  std::vector<Id> classes;
  text.ids.join();
  text.ids.visit([&](std::span<const Id> whole) { classes = choice.find(vocabulary, whole); });
  return classes;
}

// A model drifts towards the topics of its last window, so chunks are short: just long enough for the disk to
// keep up, and for the context before each to cost little.
EpochWindows::EpochWindows(StoredText text, std::vector<CorpusShare> shares, Index examples, int width,
                           std::uint64_t seed)
    : text_(std::move(text)),
      shares_(std::move(shares)),
      examples_(examples),
      width_(width),
      chunk_size_(std::max(examples / 16384, 16 * width_)),
      keys_{.seed = seed} {
  for (const CorpusShare corpus : shares_) {
    first_chunks_.push_back(first_chunks_.back() + chunks_of_copies(corpus) +
                            divide_up(corpus.taken % corpus.size, chunk_size_));
  }
}

Index EpochWindows::chunks_of_copies(CorpusShare corpus) const {
  return corpus.taken / corpus.size * divide_up(corpus.size, chunk_size_);
}

// A chunk is short only at either end of a window, and at the end of a copy or of what is drawn.
Index EpochWindows::max_text_size() const {
  Index chunks = examples_ / chunk_size_ + 2;
  for (const CorpusShare corpus : shares_) chunks += divide_up(corpus.taken, corpus.size);
  return examples_ + std::min(chunks, examples_) * width_;
}

// As when the text is whole, a corpus gives whole copies of itself, and then draws without replacement.
EpochWindows::Chunk EpochWindows::chunk_at(Cursor cursor) const {
  auto number = static_cast<Index>(
      permute(cursor.chunk, first_chunks_.back(), keys_.key(StepState::order, cursor.epoch)));
  const Index which =
      std::upper_bound(first_chunks_.begin(), first_chunks_.end(), number) - first_chunks_.begin() - 1;
  number -= first_chunks_[which];
  const CorpusShare corpus = shares_[which];
  const std::uint64_t key = random_bits(keys_.key(StepState::resampling, cursor.epoch), which);
  const auto first_cut = static_cast<Index>(random_bits(key, 0) % corpus.size);

  if (number < chunks_of_copies(corpus)) {
    const Index before = number % divide_up(corpus.size, chunk_size_) * chunk_size_;
    return {corpus, first_cut + before, std::min(chunk_size_, corpus.size - before)};
  }
  number -= chunks_of_copies(corpus);
  const Index full = corpus.size / chunk_size_;
  const Index drawn = number < full ? static_cast<Index>(permute(number, full, random_bits(key, 1))) : full;
  return {corpus, first_cut + drawn * chunk_size_,
          std::min(chunk_size_, corpus.taken % corpus.size - number * chunk_size_)};
}

void EpochWindows::append(Chunk chunk, TextWindow& window) const {
  for (Index i = 0; i < chunk.size; ++i) window.positions.push_back(window.text.size() + width_ + i);
  const CorpusShare corpus = chunk.corpus;
  Index offset = (chunk.offset + round_up(width_, corpus.size) - width_) % corpus.size;
  for (Index left = width_ + chunk.size; left > 0; offset = 0) {
    const Index count = std::min(left, corpus.size - offset);
    text_.visit({corpus.begin + offset, count}, [&](std::span<const Id> piece) {
      window.text.insert(window.text.end(), piece.begin(), piece.end());
    });
    left -= count;
  }
}

TextWindow EpochWindows::make(Index epoch, Index number) {
  const Index begin = number * examples_, end = begin + examples_;
  if (cursor_.epoch != epoch || cursor_.examples > begin) cursor_ = {.epoch = epoch};
  TextWindow window;
  window.text.reserve(max_text_size());
  window.positions.reserve(examples_);
  while (cursor_.chunk < first_chunks_.back()) {
    const Chunk chunk = chunk_at(cursor_);
    const Index from = std::max<Index>(0, begin - cursor_.examples);
    const Index to = std::min(chunk.size, end - cursor_.examples);
    if (from < to) append({chunk.corpus, chunk.offset + from, to - from}, window);
    if (to < chunk.size) break;  // the next window goes on with it
    cursor_ = {epoch, cursor_.chunk + 1, cursor_.examples + chunk.size};
  }
  shuffle(std::span(window.positions), random_bits(keys_.key(StepState::order, epoch), number));
  return window;
}

NgramLoader::NgramLoader(const CslmModel& model, TrainingText text, const TrainingSettings& settings,
                         Index first_row)
    : model_(model), shares_(text.shares, "the text"), source_{{},
                                                               shares_.span(),
                                                               text.examples(),
                                                               model.vocab.start,
                                                               model.vocab.end,
                                                               model.architecture.width(),
                                                               first_row,
                                                               settings.batch} {
  if (text.window_memory == 0) {
    allocate_text(text.ids.size());
    Index at = 0;
    text.ids.visit(
        [&](std::span<const Id> piece) { upload_text(piece, std::exchange(at, at + std::ssize(piece))); });
    return;
  }
  windows_.emplace(std::move(text.ids), std::move(text.shares),
                   examples_of_window(text.window_memory, source_.examples, settings.batch), source_.width,
                   settings.seed);
  allocate_text(windows_->max_text_size());
  positions_ = Buffer<std::uint32_t>(windows_->examples(), "the text");
  source_.window = positions_.span();
  // The dry run comes before the first window.
  fill_zero(text_.span());
  fill_zero(outputs_.span());
  fill_zero(positions_.span());
}

void NgramLoader::allocate_text(Index size) {
  const std::string purpose =
      fmt::format("the text, which a lower {} would leave on the disk", option_name("memory"));
  text_ = Buffer<Id>(size, purpose);
  if (model_.architecture.shortlist > 0) outputs_ = Buffer<Id>(size, purpose);
  source_.text = text_.span();
}

void NgramLoader::upload_text(std::span<const Id> piece, Index at) {
  upload(piece, text_.span().part(at, std::ssize(piece)));
  if (outputs_.size() == 0) return;
  std::vector<Id> outputs(piece.size());
  std::transform(piece.begin(), piece.end(), outputs.begin(),
                 [&](Id word) { return model_.output_of(word); });
  upload(outputs, outputs_.span().part(at, std::ssize(piece)));
}

// An upload queues behind the steps that still use the window before.
void NgramLoader::prepare(Index epoch, Index batch) {
  if (!windows_) return;
  const WindowId wanted{epoch, batch * source_.whole_rows / windows_->examples()};
  if (wanted == current_) return;
  if (wanted != next_) read_ahead(wanted);
  {
    const TextWindow window = next_window_.get();
    upload_text(window.text, 0);
    upload(window.positions, positions_.span());
  }
  current_ = wanted;
  const bool is_last = (wanted.number + 1) * windows_->examples() >= source_.examples;
  read_ahead(is_last ? WindowId{epoch + 1, 0} : WindowId{epoch, wanted.number + 1});
}

void NgramLoader::read_ahead(WindowId name) {
  if (next_window_.valid()) next_window_.wait();
  next_ = name;
  next_window_ = run_async([this, name] { return windows_->make(name.epoch, name.number); });
}

}  // namespace weft
