// The end of a step that several ranks have shared, each with the gradients of its part of the batch.
//
// With a large vocabulary the optimizer's pass is much of a step, so that is shared too: a rank gets the sums
// for one slice of the weights, updates that slice, and hands it to the others. This sends no more than
// giving every rank all the sums would. The exception is a table of which a batch touches few rows. Adam
// moves all its rows in every step, so it is cheaper to sum the touched ones, and have each rank update it
// all.
#pragma once

#include "compute/rows.h"
#include "nn/optimizer.h"

namespace weft {

// All its methods are "together"; see ranks/ranks.h.
class JointUpdate {
 public:
  // `gradients` must hold those of a typical batch. From now on the optimizer does only this rank's work.
  JointUpdate(const Layout& layout, ParameterValues& gradients, Optimizer& optimizer);

  // Optimizer::finish_step in two parts, of which only the first can be replayed. `lines` is of the whole
  // batch.
  void take(DeviceSpan<const Outcome> outcomes);
  void finish_step(ParameterValues& weights, DeviceSpan<StepState> state, Ids lines);

  // Brings the moments of the other ranks' slices up to date, for a checkpoint.
  void complete_moments();

 private:
  struct SparseTable {
    Parameter place;
    Index first_mark;
    RowRange pieces;  // of the optimizer
  };

  std::vector<std::vector<Id>> touched_rows(std::span<const SparseTable> tables);
  std::vector<SparseTable> find_large_matrices(const Layout& layout, std::span<const Piece> pieces) const;
  void keep_to_own_slices(std::span<Piece> pieces);
  void sum_touched_rows();
  void sum_squares(Vector squares) const;

  ParameterValues& gradients_;
  Optimizer& optimizer_;
  std::vector<SparseTable> tables_;
  std::vector<Parameter> runs_;  // the rest of what is trained, in as few stretches of one row as it forms
  Buffer<Real> marks_, packed_;
  Buffer<Id> ids_;
  Buffer<Outcome> totals_;  // one for each rank
};

}  // namespace weft
