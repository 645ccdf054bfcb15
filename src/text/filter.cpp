// The frame of a filter.
#include "text/filter.h"

#include <condition_variable>
#include <exception>
#include <mutex>

namespace weft {
namespace {

class Turns {
 public:
  // Throws what another block has failed with, for that one's turn will never end.
  void await(Index number) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return present_ == number || failure_; });
    if (failure_) std::rethrow_exception(failure_);
  }

  void end() {
    const std::lock_guard lock(mutex_);
    ++present_;
    changed_.notify_all();
  }

  void fail() {
    const std::lock_guard lock(mutex_);
    failure_ = std::current_exception();
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  Index present_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

void filter_text(TextBlocks& text, OutputFile& out,
                 const std::function<std::string(TextBlock& block, const AwaitTurn& await_turn)>& rewrite) {
  text.heed_pauses();
  Turns turns;
  for_each_block(text, [&](TextBlock& block, int) {
    try {
      const AwaitTurn await_turn = [&] { turns.await(block.number); };
      const std::string result = rewrite(block, await_turn);
      await_turn();
      out.write(result);
      out.flush();
      turns.end();
    } catch (...) {
      turns.fail();
      throw;
    }
  });
}

}  // namespace weft
