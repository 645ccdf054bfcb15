// Writes ARPA files.
#include <array>
#include <charconv>

#include "base/logging.h"
#include "models/ngram/arpa.h"

namespace weft {
namespace {

void append_number(float value, std::string& text) {
  std::array<char, 32> digits;
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

void append_entry(const WordTable& table, const NgramLevel& level, Node node, std::span<const Id> words,
                  std::string& text) {
  append_number(level.probabilities[node], text);
  for (char separator = '\t'; const Id word : words) (text += std::exchange(separator, ' ')) += table[word];
  if (!level.backoffs.empty()) append_number(level.backoffs[node], text += '\t');
  if (text.back() == '\r') text += '\t';  // or the end of a word would pass for half of a CRLF
  text += '\n';
}

}  // namespace

void write_arpa(const BackoffModel& model, OutputFile& out) {
  constexpr size_t buffer_size = 1 << 16;
  Index total = 0, done = 0;
  if (model.stated_unknown_types() > 0)  // KenLM takes only lines with # here
    out.print("# {}={}\n", BackoffModel::unknown_types_key, model.stated_unknown_types());
  out.print("\\data\\\n");
  for (int length = 0; const NgramLevel& level : model.levels()) {
    out.print("ngram {}={}\n", ++length, level.size());
    total += level.size();
  }
  Progress progress("writing", total, "n-grams");
  for (int length = 0; const NgramLevel& level : model.levels()) {
    std::string text = fmt::format("\n\\{}-grams:\n", ++length);
    NgramCursor cursor(model.levels().first(length));
    for (Node node = 0; node < level.size(); ++node, ++done) {
      append_entry(model.words(), level, node, cursor.words_of(node), text);
      if (text.size() < buffer_size) continue;
      out.write(text);
      text.clear();
      progress.update(done);
    }
    out.write(text);
  }
  out.print("\n\\end\\\n");
}

}  // namespace weft
