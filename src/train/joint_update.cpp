// The end of a step that several ranks have shared.
#include "train/joint_update.h"

#include <algorithm>

#include "base/messages.h"
#include "base/numbers.h"
#include "compute/peers.h"
#include "compute/sharing.h"
#include "ranks/devices.h"

namespace weft {
namespace {

// A table goes by rows if a batch touches at most a third of them. A step that touches over half sends it
// all.
constexpr Index least_sparse_rows = 1024, rows_per_touched = 3, rows_per_packed = 2;

}  // namespace

JointUpdate::JointUpdate(const Layout& layout, ParameterValues& gradients, Optimizer& optimizer)
    : gradients_(gradients), optimizer_(optimizer), totals_(rank_count(), "the losses of the ranks") {
  std::vector<Piece> pieces = download(optimizer.pieces());
  const std::vector<SparseTable> large = find_large_matrices(layout, pieces);
  if (!large.empty())
    marks_ = Buffer<Real>(large.back().first_mark + large.back().place.rows, "touched rows");
  const std::vector<std::vector<Id>> touched = touched_rows(large);

  Index marks = 0, most_rows = 0, most_values = 0, summed = 0;
  for (size_t i = 0; i < large.size(); ++i) {
    const Parameter place = large[i].place;
    if (std::ssize(touched[i]) * rows_per_touched > place.rows) continue;
    tables_.push_back({place, std::exchange(marks, marks + place.rows), large[i].pieces});
    most_rows = std::max(most_rows, place.rows / rows_per_packed);
    most_values = std::max(most_values, place.rows / rows_per_packed * place.columns);
    summed += place.rows + std::ssize(touched[i]) * place.columns;
  }
  marks_ = Buffer<Real>(marks, "touched rows");
  ids_ = Buffer<Id>(most_rows, "touched rows");
  packed_ = Buffer<Real>(most_values, "touched rows");
  keep_to_own_slices(pieces);
  upload(pieces, optimizer.pieces());

  for (const Parameter run : runs_) summed += run.size();
  note("the ranks sum about {} in a step{}", show_bytes(static_cast<double>(summed) * sizeof(Real)),
       tables_.empty() ? ""
                       : fmt::format(", with only the touched rows of {} table{}", tables_.size(),
                                     tables_.size() == 1 ? "" : "s"));
}

// What is frozen has no pieces.
std::vector<JointUpdate::SparseTable> JointUpdate::find_large_matrices(const Layout& layout,
                                                                       std::span<const Piece> pieces) const {
  const auto pieces_before = [&](Index at) {
    return std::partition_point(pieces.begin(), pieces.end(), [&](Piece piece) { return piece.begin < at; }) -
           pieces.begin();
  };
  std::vector<SparseTable> large;
  Index marks = 0;
  for (const Layout::Entry& entry : layout.entries()) {
    const Parameter place = entry.place;
    const Index first = pieces_before(place.offset), end = pieces_before(place.offset + place.size());
    if (place.rows >= least_sparse_rows && end > first)
      large.push_back({place, std::exchange(marks, marks + place.rows), {first, end - first}});
  }
  return large;
}

// A piece that is another rank's stays in the list with no size, so that its number is the same everywhere.
void JointUpdate::keep_to_own_slices(std::span<Piece> pieces) {
  std::vector<std::pair<Piece*, size_t>> with_run;
  for (Index i = 0; i < std::ssize(pieces); ++i) {
    const auto has_it = [&](const SparseTable& table) {
      return i >= table.pieces.first && i < table.pieces.first + table.pieces.count;
    };
    if (std::any_of(tables_.begin(), tables_.end(), has_it)) continue;
    Piece& piece = pieces[i];
    if (runs_.empty() || piece.begin > round_up(runs_.back().offset + runs_.back().size(), Piece::alignment))
      runs_.push_back({piece.begin, 1, 0});
    runs_.back().columns = piece.begin + piece.size - runs_.back().offset;
    with_run.emplace_back(&piece, runs_.size() - 1);
  }
  for (const auto& [piece, run] : with_run) {
    const Share own = slice_of_rank(runs_[run].size());
    const Index first = runs_[run].offset + own.first, end = first + own.count;
    const Index piece_end = std::clamp(piece->begin + piece->size, first, end);
    piece->begin = std::clamp(piece->begin, first, end);
    piece->size = static_cast<std::int32_t>(piece_end - piece->begin);
  }
}

// The gradients themselves tell, which serves words that are read, classes and noise words alike.
std::vector<std::vector<Id>> JointUpdate::touched_rows(std::span<const SparseTable> tables) {
  if (tables.empty()) return {};
  for (const SparseTable& table : tables)
    mark_rows(gradients_[table.place], marks_.span().part(table.first_mark, table.place.rows));
  sum_over_ranks(marks_.span());
  const std::vector<Real> marks = download(marks_.span());
  std::vector<std::vector<Id>> touched;
  for (const SparseTable& table : tables) {
    std::vector<Id>& rows = touched.emplace_back();
    for (Id row = 0; row < table.place.rows; ++row) {
      if (marks[table.first_mark + row] > 0) rows.push_back(row);
    }
  }
  return touched;
}

void JointUpdate::sum_touched_rows() {
  const std::vector<std::vector<Id>> touched = touched_rows(tables_);
  for (size_t i = 0; i < tables_.size(); ++i) {
    const Matrix table = gradients_[tables_[i].place];
    const Index count = std::ssize(touched[i]);
    if (count * rows_per_packed > table.rows()) {
      sum_over_ranks(table.span());
      continue;
    }
    const Matrix packed(packed_.span(), count, table.columns(), table.columns());
    upload(touched[i], ids_.span());
    gather_rows(table, ids_.span().part(0, count), packed);
    sum_over_ranks(packed.span());
    put_rows(packed, ids_.span().part(0, count), table);
  }
}

// Every rank has measured the sparse tables, which must count once.
void JointUpdate::sum_squares(Vector squares) const {
  for (const SparseTable& table : tables_) {
    if (!is_first_rank()) fill_zero(squares.part(table.pieces.first, table.pieces.count));
  }
  sum_over_ranks(squares);
}

void JointUpdate::take(DeviceSpan<const Outcome> outcomes) {
  add_up(outcomes, totals_.span().part(rank(), 1));
}

// The host has to wait for the marks, so they come first: it prepares the next batch during the rest.
void JointUpdate::finish_step(ParameterValues& weights, DeviceSpan<StepState> state, Ids lines) {
  gather_bytes(bytes_of(totals_.span()));
  sum_touched_rows();
  for (const Parameter run : runs_) sum_slices(gradients_.vector(run));
  optimizer_.finish_step(weights, gradients_, totals_.span(), state, lines,
                         [this](Vector squares) { sum_squares(squares); });
  for (const Parameter run : runs_) spread_slices(weights.vector(run));
}

void JointUpdate::complete_moments() {
  for (ParameterValues* moments : optimizer_.all_moments()) {
    for (const Parameter run : runs_) spread_slices(moments->vector(run));
  }
}

}  // namespace weft
