// The precision that a user chose for training, which decides what Precision::mixed means.
#pragma once

#include <optional>
#include <utility>

namespace weft {

// float32 rounds nothing. With bfloat16, a CPU that is faster for it rounds the operands of matmuls as it
// packs them. Without a choice, the CPU has the first and a GPU the second.
enum class TrainingPrecision { float32, bfloat16 };

// Sets the precision of the operations that this thread calls, while it lives. So each of several trainers in
// a process has its own.
class PrecisionScope {
 public:
  explicit PrecisionScope(std::optional<TrainingPrecision> chosen)
      : outer_(std::exchange(of_thread(), chosen)) {}
  PrecisionScope(const PrecisionScope&) = delete;
  PrecisionScope& operator=(const PrecisionScope&) = delete;
  ~PrecisionScope() { of_thread() = outer_; }

  static std::optional<TrainingPrecision> current() { return of_thread(); }

 private:
  static std::optional<TrainingPrecision>& of_thread() {
    thread_local std::optional<TrainingPrecision> chosen;
    return chosen;
  }

  std::optional<TrainingPrecision> outer_;
};

}  // namespace weft
