// The training rows of an encoder-decoder.
#include "models/seq2seq/parallel_corpus.h"

#include <algorithm>

#include "base/logging.h"
#include "base/machine.h"

namespace weft {

ParallelRows rows_of(const ParallelText& text) {
  return {text.rows(), [&text](const ParallelRows::Visitor& take) {
            std::vector<Sequence> lines(text.sides.size());
            for (Index row = 0; row < text.rows(); ++row) {
              for (size_t side = 0; side < lines.size(); ++side) lines[side] = text.sides[side][row];
              take(lines);
            }
          }};
}

ParallelCorpus::ParallelCorpus(const ParallelRows& rows, std::span<const Index> tokens, Index memory,
                               const std::string& temp_dir)
    : memory_(memory), sides_(tokens.size()) {
  const Index ids = std::accumulate(tokens.begin(), tokens.end(), Index{0});
  if (memory > 0) {
    file_ = std::make_unique<TempFile>(temp_dir);
    write(rows, ids);
    return;
  }
  require_memory(static_cast<double>(ids * sizeof(Id) + rows.count * tokens.size() * sizeof(Index)),
                 "the text", "lower " + option_name("memory") + ", so that it streams from disk");
  for (const Index count : tokens) held_.sides.emplace_back().reserve(rows.count, count);
  rows.visit([&](ParallelRow row) {
    count(row);
    held_.add(row);
  });
}

void ParallelCorpus::count(ParallelRow row) {
  ++rows_;
  for (size_t side = 0; side < row.size(); ++side) {
    sides_[side].end = row[side].back();
    sides_[side].tokens += std::ssize(row[side]);
    ++sides_[side].lines_of_length[std::ssize(row[side])];
  }
}

// A window mixes about 2000 chunks from all over the corpus, unless their list would then take more than a
// sixteenth of the memory, and over 400 KB.
void ParallelCorpus::write(const ParallelRows& rows, Index ids) {
  constexpr Index chunks_in_window = 2048, ids_per_write = 1 << 14;
  const Index most_chunks = std::max<Index>(memory_ / 16 / Index{sizeof(ChunkStart)}, 1 << 14);
  const Index chunk_ids =
      std::max(window_bytes() / Index{sizeof(Id)} / chunks_in_window, divide_up(ids, most_chunks));
  chunks_.reserve(ids / chunk_ids + 2);
  std::vector<Id> buffer;
  const auto flush = [&] {
    file_->append(std::as_bytes(std::span(buffer)));
    file_checksum_.add_values(buffer);
    buffer.clear();
  };
  Index written = 0;
  Progress progress("storing the text", rows.count, "lines");
  rows.visit([&](ParallelRow row) {
    if (chunks_.empty() || written >= chunks_.back().ids + chunk_ids)
      chunks_.push_back({written, rows_, sides_.back().tokens});
    count(row);
    for (const Sequence line : row) {
      buffer.insert(buffer.end(), line.begin(), line.end());
      written += std::ssize(line);
    }
    if (std::ssize(buffer) < ids_per_write) return;
    flush();
    progress.update(rows_);
  });
  flush();
  chunks_.push_back({written, rows_, sides_.back().tokens});
}

Index ParallelCorpus::empty_lines(int side) const {
  const auto [shortest, lines] = *sides_[side].lines_of_length.rbegin();
  return shortest == 1 ? lines : 0;
}

Index ParallelCorpus::nth_longest(int side, Index n) const {
  auto length = sides_[side].lines_of_length.begin();
  while ((n -= length->second) >= 0) ++length;
  return length->first;
}

void ParallelCorpus::visit(const ParallelRows::Visitor& take) const {
  if (!file_) return rows_of(held_).visit(take);
  for (Index chunk = 0; chunk + 1 < std::ssize(chunks_); ++chunk) visit_chunk(chunk, take);
}

void ParallelCorpus::visit_chunk(Index chunk, const ParallelRows::Visitor& take) const {
  std::vector<Id> ids(chunks_[chunk + 1].ids - chunks_[chunk].ids);
  read_ids(chunks_[chunk].ids, ids);
  std::vector<Sequence> row(sides_.size());
  for (Sequence rest = ids; !rest.empty();) {
    for (size_t side = 0; side < row.size(); ++side) {
      row[side] = {rest.begin(), std::find(rest.begin(), rest.end(), sides_[side].end) + 1};
      rest = rest.subspan(row[side].size());
    }
    take(row);
  }
}

void ParallelCorpus::add_to(Checksum& sum) const {
  if (file_) sum.add(file_checksum_.text());
  for (const Sequences& side : held_.sides) sum.add_values(side.all());
}

// A window above the cap would not be shuffled any better, and would keep the first step waiting.
Index ParallelCorpus::window_bytes() const { return std::min(memory_ / 6, Index{1} << 27); }

// A row has a start on each side, and planning its batch takes three more numbers.
double ParallelCorpus::window_share() const {
  const size_t bytes = chunks_.back().ids * sizeof(Id) + rows_ * (sides_.size() + 3) * sizeof(Index);
  return static_cast<double>(window_bytes()) / static_cast<double>(bytes);
}

ParallelText ParallelCorpus::read(std::uint64_t key, Unit unit, TextRange range) const {
  const double share = 1.25 * static_cast<double>(range.size) / static_cast<double>(size(unit));
  const auto share_of = [&](Index count) { return std::llround(share * static_cast<double>(count)); };
  ParallelText text;
  for (const Side& side : sides_) text.sides.emplace_back().reserve(share_of(rows_), share_of(side.tokens));

  const Index chunks = std::ssize(chunks_) - 1, end = range.begin + range.size;
  for (Index i = 0, at = 0; i < chunks && at < end; ++i) {
    const auto chunk = static_cast<Index>(permute(i, chunks, key));
    const Index after = at + chunks_[chunk + 1].in(unit)-chunks_[chunk].in(unit);
    if (after > range.begin) {
      visit_chunk(chunk, [&](ParallelRow row) {
        if (at >= range.begin && at < end) text.add(row);
        at += unit == Unit::rows ? 1 : std::ssize(row.back());
      });
    }
    at = after;
  }
  return text;
}

void ParallelCorpus::read_ids(Index first, std::span<Id> ids) const {
  file_->read(first * Index{sizeof(Id)}, std::as_writable_bytes(ids));
}

}  // namespace weft
