// A small file of each kind of text that weft reads, and a command for each place where a tool reads one.
#pragma once

#include <map>

#include "backend/device.h"
#include "support/shell.h"

namespace weft {

// A mark that stuck to the first word, or a CR to the last, would change each result.
inline const std::map<std::string, std::string> sample_files = {
    {"text.txt", "é b 😀 c\n\nb é c\nc b é 😀\né b\n"},
    {"other.txt", "b é 😀 c\nc\nb é c\nc b é b\né c\n"},
    {"third.txt", "c c é\nb\n\né b 😀\nb é b\n"},
    {"fourth.txt", "é b 😀 c\nb\né é\nc b é 😀\né b\n"},
    {"labelled.txt", "__label__é b 😀\n\nc __label__b\n__label__é é b\n"},
    {"vocab.txt", "é 9\nc 8\n😀 7\nb 6\n"},
    {"classes.txt", "é\t0\n</s>\t0\n<unk>\t1\nb\t1\n😀\t2\nc\t2\n"},
    {"phrases.txt", "weft-phrases 1\nc\tb\t9.5\né\tb\t2.5\n"},
    {"vectors.txt", "4 2\né 1 0.5\nb -0.25 1\nc 1.5 -1\n😀 0.5 0.75\n"},
    {"glove.txt", "é 0.5 2\nc -1 0.25\n😀 1 1\nb 0.125 -3\n"},
    {"array.words.txt", "é\n😀\n"},
    {"analogies.txt", ": é\né b c 😀\nb é 😀 c\n"},
    {"pairs.txt", "é\tb\t1.5\nb\tc\t0.25\né\tc\t3\né\t😀\t7.75\n"},
    {"words.txt", "é\n\n😀\n"},
    {"triples.txt", "é b c\nb\tc\t😀\n"},
    {"model.arpa",
     "\\data\\\nngram 1=6\nngram 2=1\n\n\\1-grams:\n-2\t<unk>\n-99\t<s>\t-0.5\n-1\t</s>\n-0.75\té\t-0.25\n"
     "-1.5\tb\n-1.25\t😀\n\n\\2-grams:\n-0.5\té b\n\n\\end\\\n"},
    {"dictionary.txt", "é first 0.5\n😀 worse 0.25\n😀 better 0.75\n"},
    {"glossary.tsv", "é\tfirst\nb é\tzwei 😀\n"},
    {"list.nbest",
     "0 ||| b b 😀 c ||| F= -1.5 G= 2 ||| -1\n0 ||| é b 😀 c ||| F= -2.5 G= 3 ||| -2\n1 ||| c ||| F= 1 G= 1\n"
     "2 ||| b ||| F= 0 G= 0\n3 ||| c b é ||| F= 0 G= 1\n4 ||| b ||| F= 1 G= 0\n4 ||| é b ||| F= 0.5 G= 9\n"},
    {"lattice.slf", "N=2 L=2\nI=0\nI=1\nJ=0 S=0 E=1 a=-1 W=é\nJ=1 S=0 E=1 W=b l=-2\n"},
    {"lattice.kaldi", "b\n\né\n0 1 1 1,2,\n0 1 2\n1\n"},
    {"symbols.txt", "é 1\nb 2\n"},
    {"lattice.plf", "((('é', -1, 1), ('b', -2, 1),),)\n\n()\n"},
    {"moses.ini", "[weight]\nF= 0.5\nG= 0.25\n"},
    {"weights.txt", "0.5\n0.25\n"},
    {"options.conf", "min-count = 3 # é\n\nmax-vocab = \"2\"\n"},
    {"device.conf", "preset = ecram\n# é\nforward.out_noise = 0.25\n"}};

// Each reads the sample files that it names, and prints what depends on every one of them.
// A list keeps its line ends, so those are made alike.
inline const std::vector<std::string> host_readers = {
    "weft-tokenize text.txt",
    "weft-phrases text.txt --vocab vocab.txt --min-count 0 --threshold 0",
    "weft-phrases text.txt --load phrases.txt",
    "weft-vocab --config options.conf < text.txt",
    "weft-vocab text.txt other.txt --vocab vocab.txt",
    "weft-classes text.txt --vocab vocab.txt --method frequency --classes 9",
    "weft-classify train labelled.txt --vectors glove.txt --buckets 9",
    "weft-classify train labelled.txt --buckets 9 | weft-classify predict - text.txt",
    "weft-vectors convert vectors.txt",
    "weft-vectors convert glove.txt",
    "weft-vectors convert array.npy # and array.words.txt",
    "weft-vectors eval vectors.txt --analogies analogies.txt --pairs pairs.txt",
    "weft-vectors nearest vectors.txt < words.txt",
    "weft-vectors analogy glove.txt < triples.txt",
    "weft-vectors nearest vectors.txt --queries glove.txt --among words.txt",
    "weft-vectors embed vectors.txt text.txt",
    "weft-vectors align vectors.txt glove.txt --dictionary pairs.txt",
    "weft-ngram text.txt --vocab vocab.txt --order 2",
    "weft-ngram --from model.arpa",
    "weft-score -m model.arpa text.txt --fields logprob,text",
    "weft-score -m model.arpa -m ngram.weft --tune other.txt --perplexity < text.txt",
    R"(weft-score -m model.arpa --nbest list.nbest | tr -s '\r' '\n' | grep .)",
    // ends
    R"(weft-rerank sort list.nbest --weights weights.txt | tr -s '\r' '\n' | grep .)",
    "weft-rerank tune list.nbest --ref text.txt --ref other.txt",
    "weft-rerank best --weights moses.ini < list.nbest",
    "weft-rerank oracle list.nbest --ref text.txt",
    "weft-lattice nbest lattice.slf lattice.kaldi lattice.plf --words symbols.txt",
    "weft-eval text.txt --against third.txt --ref other.txt --ref fourth.txt --metric chrf",
    "weft-info text.txt",
    "weft-info vocab.txt",
    "weft-info phrases.txt",
    "weft-info vectors.txt",
    "weft-info glove.txt",
    "weft-info model.arpa",
    "weft-info --analog device.conf --pulses 2",
};

inline const std::vector<std::string> device_readers = {
    ("weft-skipgram text.txt --vocab vocab.txt --vectors vectors.txt --context-vectors glove.txt --sample 0 "
     "--threads 1"),
    "weft-word2vec -train text.txt -read-vocab vocab.txt -output - -size 2 -sample 0 -threads 1",
    ("weft-cslm text.txt --valid other.txt --vocab vocab.txt --class-file classes.txt --vectors glove.txt "
     "--analog device.conf --hidden 3 --config brief && grep -o valid_perplexity.* log"),
    "weft-cslm text.txt --shortlist 2 --backoff model.arpa --size 2 --hidden 3 --config brief",
    ("weft-nmt --source text.txt --target other.txt --valid-source third.txt --valid-target fourth.txt "
     "--source-vocab vocab.txt --source-vectors vectors.txt --target-vectors glove.txt "
     "--class-file classes.txt --config brief && grep -o valid_perplexity.* log"),
    "weft-translate -m mt.weft --source text.txt --source other.txt --top 2",
    ("weft-translate -m mt.weft --source - --source none --replace-unk --dictionary dictionary.txt < "
     "words.txt"),
    "weft-translate -m mt.weft --source text.txt --source none --terms glossary.tsv --prefix third.txt",
    "weft-score -m mt.weft --source text.txt --source third.txt other.txt",
    R"(weft-score -m mt.weft --source text.txt --source none --nbest list.nbest | tr -s '\r' '\n' | grep .)"};

class WithEveryReader : public InFolder {
 protected:
  // A GPU does not repeat its bytes and takes a second to start, and the host reads for it.
  WithEveryReader() {
    write_file("brief", "max-steps = 2\nbatch = 8\nthreads = 1\nlog = log\n");
    output_of(R"(printf 'x 1 2\ny 3 4\n' | weft-vectors convert -o array.npy
                 printf 'c b\nc é\n' | weft-ngram --order 2 -o ngram.weft)");
    if (!device_is_host()) return;
    commands.insert(commands.end(), device_readers.begin(), device_readers.end());
    // Nearly every target word is rare, so this model writes <unk>.
    output_of(R"(printf 'é b\nc 😀\n%.0s' {1..9} > from; { echo é é; seq 17; } > to
                 weft-nmt --source from --source from --target to --size 2 --config brief -o mt.weft)");
  }

  static std::vector<std::string> files_of(const std::string& command) {
    std::vector<std::string> names;
    for (const auto& [name, text] : sample_files) {
      if (command.find(" " + name) != std::string::npos) names.push_back(name);
    }
    return names;
  }

  static void write_files_of(const std::string& command) {
    for (const std::string& name : files_of(command)) write_file(name, sample_files.at(name));
  }

  // The status, the warnings and the output.
  static std::string result_of(const std::string& command) {
    const RunOutcome outcome = run(command);
    std::string result = "status " + std::to_string(outcome.status) + "\n";
    for (const std::string& line : split_lines(outcome.err)) {
      if (outcome.status != 0 || line.find("warning: ") != std::string::npos) result += line + "\n";
    }
    return result + outcome.out;
  }

  static std::string plain_result_of(const std::string& command) {
    write_files_of(command);
    std::string result = result_of(command);
    EXPECT_THAT(result, StartsWith("status 0\n")) << command;
    return result;
  }

  std::vector<std::string> commands = host_readers;
};

}  // namespace weft
