// The combiners.
#include "recurrent/combiner.h"

#include "compute/units.h"

namespace weft {
namespace {

void copy_state(LstmState from, LstmState to) {
  for_each_unit(MaskedCopy{from.h, {}, to.h});
  for_each_unit(MaskedCopy{from.c, {}, to.c});
}

}  // namespace

void Combiner::forward(LstmState finals, LstmState start, Precision precision) {
  if (kind_ == CombinerKind::copy) return copy_state(finals, start);
  gates_ = gate_room_(start.h.rows(), p_.bias.columns + std::ssize(p_.forget_of_source) * size_);
  for (size_t k = 0; k < p_.of_source.size(); ++k) {
    const Write write = k == 0 ? Write::set : Write::add;
    product(of_source(finals.h, k), transposed(w_[p_.of_source[k]]), shared_gates(), precision, write);
    if (kind_ == CombinerKind::basic) {
      for_each_unit(MaskedCopy{of_source(finals.c, k), {}, start.c, write});
    } else {
      product(of_source(finals.h, k), transposed(w_[p_.forget_of_source[k]]), forget_gate(k), precision);
    }
  }
  if (kind_ == CombinerKind::basic) {
    for_each_unit(MaskedTanh{gates_, w_.vector(p_.bias), {}, start.h});
  } else {
    for_each_unit(
        ChildSumCell{gates_, w_.vector(p_.bias), w_.vector(p_.forget_bias), finals.c, start.c, start.h});
  }
}

void Combiner::backward(LstmState finals, LstmState start, LstmState dstart, LstmState dfinals,
                        ParameterValues& d) {
  if (kind_ == CombinerKind::copy) return copy_state(dstart, dfinals);
  if (kind_ == CombinerKind::basic) {
    for_each_unit(MaskedTanhBack{gates_, {}, dstart.h});
  } else {
    const Matrix dforget = dforget_room_(gates_.rows(), size_);
    for_each_unit(ChildSumCellBack{gates_, finals.c, start.c, dstart.c, dstart.h, dfinals.c, dforget});
    sum_rows(dforget, d.vector(p_.forget_bias));
  }
  side_by_side(p_.of_source.size(), [&](size_t k) {
    const auto go_back = [&](ConstMatrix dz, Parameter weight, Write write) {
      product(dz, w_[weight], of_source(dfinals.h, k), Precision::fast, write);
      product(transposed(dz), of_source(finals.h, k), d[weight], Precision::fast);
    };
    go_back(shared_gates(), p_.of_source[k], Write::set);
    if (kind_ == CombinerKind::basic) {
      for_each_unit(MaskedCopy{dstart.c, {}, of_source(dfinals.c, k)});
    } else {
      go_back(forget_gate(k), p_.forget_of_source[k], Write::add);
    }
  });
  sum_rows(shared_gates(), d.vector(p_.bias));
}

}  // namespace weft
