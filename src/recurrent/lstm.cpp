// One LSTM going over a batch.
#include "recurrent/lstm.h"

#include <algorithm>

namespace weft {
namespace {

LstmState halves_of(Matrix both) {
  const Index rows = both.rows() / 2;
  return {both.rows(0, rows), both.rows(rows, rows).without_twin()};
}

}  // namespace

void LstmRun::begin(const PackedLines& lines, Precision precision, LstmState start, ConstMatrix mask,
                    Matrix y) {
  lines_ = &lines;
  precision_ = precision;
  start_ = start;
  mask_ = mask;
  y_ = y;
  gates_ = gate_room_(y.rows(), LstmCell::gate_count * lstm_.size(), precision);
  states_ = halves_of(state_room_(2 * y.rows(), lstm_.size(), precision));
}

std::array<ConstMatrix, 2> LstmRun::take_weights(Precision precision) {
  input_ = input_twin_.add_to(w_[lstm_.input], precision);
  recurrent_ = recurrent_twin_.add_to(w_[lstm_.recurrent], precision);
  return {input_, recurrent_};
}

// Going right to left, lines join in: the step before then has fewer rows, and the others start from zero.
LstmState LstmRun::before(Index t, LstmState all, LstmState start) const {
  const Packing& packing = lines_->packing;
  if (t == step_number(0)) return start.of({0, packing.step(t).count});
  const RowRange rows = packing.step(lstm_.is_reversed ? t + 1 : t - 1);
  return all.of({rows.first, std::min(rows.count, packing.step(t).count)});
}

void LstmRun::forward(ConstMatrix x) {
  product(from_input(lines_->packing.all(), x, input_, Write::set));
  for (Index turn = 0; turn < lines_->packing.steps(); ++turn)
    product_then(from_past(step_number(turn), Write::add), cell(step_number(turn)));
}

MatrixProduct LstmRun::from_input(RowRange rows, ConstMatrix x, ConstMatrix weight, Write write) const {
  return {x, transposed(weight), gates_.rows(rows.first, x.rows()), precision_, write};
}

MatrixProduct LstmRun::from_past(Index t, Write write) const {
  return from_input(lines_->packing.step(t), before(t, states_, start_).h, recurrent_, write);
}

LstmCell LstmRun::cell(Index t) const {
  const RowRange rows = lines_->packing.step(t);
  return {rows.of(gates_).without_twin(),  // only their gradients are multiplied
          w_.vector(lstm_.bias),
          rows.of(lines_->lines),
          before(t, states_, start_).c,
          rows.of(states_.c),
          rows.of(states_.h),
          rows.of(y_),
          rows.of(mask_)};
}

void LstmRun::begin_backward(ConstMatrix dy, LstmState dstart) {
  dy_ = dy;
  dstart_ = dstart;
  const Matrix both = dstate_room_(2 * y_.rows(), lstm_.size());
  fill_zero(both.span());
  dstates_ = halves_of(both);
}

void LstmRun::backward() {
  const Index last = lines_->packing.steps() - 1;
  for_each_unit(cell_back(step_number(last)));
  for (Index turn = last; turn > 0; --turn)
    product_then(to_past(step_number(turn)), cell_back(step_number(turn - 1)));
  product(to_past(step_number(0)));
}

LstmCellBack LstmRun::cell_back(Index t) const {
  const RowRange rows = lines_->packing.step(t);
  return {rows.of(gates_),     before(t, states_, start_).c,  rows.of(states_.c),
          rows.of(dstates_.c), rows.of(dstates_.h),           rows.of(dy_),
          rows.of(mask_),      before(t, dstates_, dstart_).c};
}

MatrixProduct LstmRun::to_past(Index t) const {
  return to_input(lines_->packing.step(t), recurrent_, before(t, dstates_, dstart_).h, Write::add);
}

MatrixProduct LstmRun::to_input(RowRange rows, ConstMatrix weight, Matrix dx, Write write) const {
  return {gates_.rows(rows.first, dx.rows()), weight, dx, precision_, write};
}

void LstmRun::set_gradients(ConstMatrix x, ParameterValues& d) const {
  sum_rows(gates_, d.vector(lstm_.bias));
  product(transposed(gates_), x, d[lstm_.input], precision_);
  set_gradient_over_steps(states_.h, d[lstm_.recurrent]);
  if (start_.h.rows() == 0) return;
  const RowRange first = lines_->packing.step(0);
  product(transposed(first.of(gates_)), first.of(start_.h), d[lstm_.recurrent], precision_, Write::add);
}

void LstmRun::set_gradient_over_steps(ConstMatrix earlier, Matrix dweight) const {
  Write write = Write::set;
  for (Packing::Link link : lines_->packing.links()) {
    if (lstm_.is_reversed) std::swap(link.earlier, link.later);
    product(transposed(link.later.of(gates_)), link.earlier.of(earlier), dweight, precision_, write);
    write = Write::add;
  }
  if (write == Write::set) fill_zero(dweight.span());
}

}  // namespace weft
