// A thread's means of the rows of words and their character n-grams.
#include "cpu/skipgram_inputs.h"

#include <algorithm>
#include <bit>

namespace weft {

ComposedRows::ComposedRows(const SkipgramTask& task)
    : task_(task),
      kernels_(kernels()),
      reach_(task.window == whole_sentence ? longest_sentence : std::min(task.window, longest_sentence)),
      capacity_(static_cast<int>(
          std::bit_ceil<unsigned>(std::min(2 * reach_ + centres_per_move, longest_sentence)))),
      means_(capacity_ * task.input.stride(), "a thread's words"),
      on_entry_(means_.size(), "a thread's words"),
      weights_(capacity_) {}

void ComposedRows::move_to(const Centre* sentence, int place, int length) {
  for (; first_ < std::min(place - reach_, end_); ++first_) leave(sentence[first_].word, row_of(first_));
  if (first_ < place - reach_) first_ = end_ = place - reach_;  // other chunks have the centres between
  for (const int wanted = std::min(place + reach_ + centres_per_move, length); end_ < wanted; ++end_)
    enter(sentence[end_].word, row_of(end_), sentence[end_ + 1].word);
}

void ComposedRows::finish(const Centre* sentence) {
  for (; first_ < end_; ++first_) leave(sentence[first_].word, row_of(first_));
  first_ = end_ = 0;
}

std::span<const Id> ComposedRows::parts_of(Id word) const {
  const Index* const start = task_.part_starts.raw() + word;
  return {task_.parts.raw() + start[0], task_.parts.raw() + start[1]};
}

void ComposedRows::enter(Id word, Id row, Id next_word) {
  const std::span<const Id> parts = parts_of(word), next = parts_of(next_word);
  float* const mean = table().raw(row);
  kernels_.average_rows(task_.input, {parts.data(), std::ssize(parts)}, {next.data(), std::ssize(next)},
                        mean);
  std::copy_n(mean, task_.input.stride(), on_entry_.span().raw() + row * task_.input.stride());
  weights_[row] = static_cast<float>(parts.size());
}

void ComposedRows::leave(Id word, Id row) {
  const std::span<const Id> parts = parts_of(word);
  kernels_.spread_change(on_entry_.span().raw() + row * task_.input.stride(), table().raw(row), task_.input,
                         {parts.data(), std::ssize(parts)});
}

}  // namespace weft
