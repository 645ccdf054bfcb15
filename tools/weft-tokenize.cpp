// weft-tokenize: splits raw text into tokens.
#include "common/options.h"
#include "common/tool.h"
#include "models/pretrained/folder.h"
#include "text/tokenize.h"

namespace weft {
namespace {

void print_token_ids(const ModelTokenizer& tokenizer, const Names& paths, const TextFormat& format,
                     OutputFile& out) {
  for (const std::string& path : paths_or_stdin(paths)) {
    RecordReader records(path, format);
    for (Record record; records.next(record);) {
      for (size_t first = 0, end = 0; first <= record.text.size(); first = end + 1) {
        end = std::min(record.text.find('\n', first), record.text.size());
        out.print(
            "{}\n",
            join_list(tokenizer.encode(record.text.substr(first, end - first), TextPosition::start), " "));
      }
      if (!records.wait(input_pause_seconds)) out.flush();
    }
  }
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  std::vector<std::string> paths;
  weft::TextFormat format;
  std::string model;
  bool lowercase = false, no_segment = false;
  weft::Tool tool("weft-tokenize", "Split raw text into words and punctuation, line for line.",
                  "weft-tokenize --lowercase book.txt > corpus.txt");
  tool.option("text", paths, "Files of raw text").default_text("stdin");
  weft::add_text_field_option(tool, format);
  tool.flag("--lowercase", lowercase, "Write all letters in lower case");
  tool.flag("--no-segment", no_segment, "Do not split Chinese, Japanese and Thai into words");
  tool.option("-m,--model", model, "Print the token ids that this Hugging Face folder gives each line")
      .value_name("DIR");
  weft::add_threads_option(tool);
  return tool.run(argc, argv, [&] {
    for (const char* rule : {"--lowercase", "--no-segment"}) tool.refuse_both(rule, "--model");
    weft::OutputFile out(tool.output());
    if (tool.given("--model")) {
      weft::print_token_ids(*weft::PretrainedFolder(model).read_tokenizer(), paths, format, out);
    } else {
      weft::TextBlocks text(paths, weft::TextBlocks::usual_block_size, format);
      weft::tokenize_text(text, {.lowercase = lowercase, .segment = !no_segment}, out);
    }
    out.commit();
  });
}
