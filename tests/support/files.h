// Files, folders and messages for tests.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

// A test that runs in a fresh folder of its own, so that files need only short names.
class InFolder : public testing::Test {
 protected:
  InFolder();
  ~InFolder() override;

 private:
  std::filesystem::path before_, folder_;
};

// Returns the path.
std::string write_file(const std::string& path, std::string_view bytes);
std::string read_file(const std::string& path);

// The names in the current folder, hidden ones too, sorted.
std::vector<std::string> list_folder();

std::vector<std::string> split_lines(const std::string& text);
std::string gzipped(std::string_view bytes);

// The message of the Error that the action throws, or "no error".
std::string error_of(const std::function<void()>& action);

// What the action says on stderr.
std::string messages_of(const std::function<void()>& action);

}  // namespace weft
