// Turns raw text into tokens.
#include "text/tokenize.h"

#include <array>

#include "base/utf8.h"
#include "text/filter.h"
#include "text/letter_case.h"
#include "text/token_rules.h"
#include "text/tokens.h"

namespace weft {
namespace {

// A byte that is not UTF-8 passes as a letter beyond Unicode.
constexpr char32_t first_stray_byte = 0x110000;

constexpr std::array<bool, 256> is_plain_byte = [] {
  std::array<bool, 256> table{};
  for (int byte = 0; byte < 128; ++byte)
    table[byte] = (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
  return table;
}();

// Works on one block. Each token is followed by a space, which a line end then takes the place of.
class BlockTokenizer {
 public:
  BlockTokenizer(const TokenRules& rules, bool lowercase) : rules_(rules), lowercase_(lowercase) {}

  // Most words are ASCII letters between ASCII spaces, and whole stretches of those are copied as they are.
  std::string tokenize(std::string& text) && {
    if (lowercase_) {
      for (char& byte : text) byte = static_cast<char>(byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
    }
    out_.reserve(text.size() + text.size() / 4);
    for (const char *at = text.data(), *const end = at + text.size(); at < end;) {
      const char* const plain_end = skip_plain_words(at);
      out_.append(at, plain_end - at);
      if (plain_end == end) break;
      at = take_run({plain_end, end});
    }
    if (out_.ends_with(' ')) out_.pop_back();
    return std::move(out_);
  }

 private:
  // Each with one space after it. The string's closing NUL stops this.
  static const char* skip_plain_words(const char* start) {
    for (const char* at = start;; start = ++at) {
      while (is_plain_byte[static_cast<unsigned char>(*at)]) ++at;
      if (*at != ' ' || at == start) return start;
    }
  }

  // Takes all up to a space, and that too. Returns where the rest begins.
  const char* take_run(std::string_view text) {
    run_.clear();
    for (;;) {
      const auto byte = static_cast<unsigned char>(text[0]);
      const auto [code, size, valid] = byte < 0x80 ? Character{byte, 1, true} : first_character(text);
      text.remove_prefix(size);
      const CharacterKind kind = valid ? rules_.kind(code) : CharacterKind::letter;
      if (kind == CharacterKind::space) {
        write_run();
        if (code == '\n') end_line();
        return text.data();
      }
      if (kind != CharacterKind::invisible) run_ += valid ? code : first_stray_byte + code;
    }
  }

  void write_run() {
    for (TokenRules::Run rest = run_; !rest.empty();) {
      const auto [size, is_word] = rules_.first_token(rest);
      for (size_t at = 0; at < size; ++at) {
        if (rest[at] < 0x80 || rest[at] >= first_stray_byte) {
          out_ += static_cast<char>(rest[at] & 0xFF);
        } else {
          append_character(out_, spelling(rest.substr(0, size), at, is_word));
        }
      }
      out_ += ' ';
      rest.remove_prefix(size);
    }
  }

  // So that a word has one form, however it was typeset.
  char32_t spelling(TokenRules::Run token, size_t at, bool is_word) const {
    const char32_t code = token[at];
    if (is_word && code == U'\u2019') return '\'';
    if (is_word && (code == U'\u2010' || code == U'\u2011')) return '-';
    if (!lowercase_) return code;
    const auto is_letter = [&](size_t place) {
      return place < token.size() && rules_.kind(token[place]) == CharacterKind::letter;
    };
    const bool is_final_sigma = code == U'Σ' && at > 0 && is_letter(at - 1) && !is_letter(at + 1);
    return is_final_sigma ? U'ς' : to_lower(code);
  }

  void end_line() {
    if (out_.ends_with(' ')) out_.pop_back();
    out_ += '\n';
  }

  const TokenRules& rules_;
  bool lowercase_;
  std::u32string run_;
  std::string out_;
};

}  // namespace

void tokenize_text(TextBlocks& text, bool lowercase, OutputFile& out) {
  const TokenRules rules;
  bool line_has_tokens = false;
  filter_text(text, out, [&](TextBlock& block, const AwaitTurn& await_turn) {
    std::string tokens = BlockTokenizer(rules, lowercase).tokenize(block.text);
    await_turn();
    if (tokens.empty()) return tokens;
    if (line_has_tokens && tokens.front() != '\n') tokens.insert(0, 1, ' ');
    line_has_tokens = tokens.back() != '\n';
    return tokens;
  });
}

}  // namespace weft
