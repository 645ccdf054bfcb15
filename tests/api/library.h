// What the tests of libweft share.
#pragma once

#include <thread>

#include "api/weft.h"
#include "support/shell.h"

namespace weft {

inline const std::filesystem::path stored_folder = std::filesystem::absolute("tests/stored");
inline std::string stored(const std::string& name) { return stored_folder / name; }

// All that a program may rely on is that the library throws a std::runtime_error.
inline std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::runtime_error& failure) {
    return failure.what();
  }
  return "no error";
}

// Calls body(number) on more threads than a small machine has cores, so that calls are cut off anywhere.
inline void on_many_threads(const std::function<void(size_t)>& body) {
  std::vector<std::thread> threads;
  for (size_t number = 0; number < 8; ++number) threads.emplace_back(body, number);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace weft
