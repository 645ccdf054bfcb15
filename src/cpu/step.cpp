// The CPU has nothing to record, and each operation already takes all the threads.
#include "compute/step.h"

namespace weft {

struct Replay::Recordings {};

Replay::Replay(std::function<void()> body) : body_(std::move(body)) {}
Replay::~Replay() = default;
void Replay::operator()(Index) { body_(); }

void side_by_side(const std::function<void()>& first, const std::function<void()>& second) {
  first();
  second();
}

}  // namespace weft
