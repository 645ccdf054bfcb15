// Shows how work of over a second is going: a bar on a terminal, an occasional plain line elsewhere.
#pragma once

#include <optional>
#include <string>

#include "base/stopwatch.h"
#include "base/types.h"

namespace weft {

class Progress {
 public:
  // A total of 0 means that it is not known.
  Progress(std::string task, Index total, std::string unit);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Cheap when nothing is due. One thread at a time.
  void update(Index done, std::optional<double> loss = std::nullopt);

 private:
  std::string describe(Index done, double seconds, std::optional<double> loss) const;

  std::string task_, unit_;
  Index total_;
  bool on_terminal_;
  Stopwatch clock_;
  double due_;
};

}  // namespace weft
