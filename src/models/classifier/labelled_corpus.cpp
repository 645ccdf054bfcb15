// Reads a labelled text in three passes: preprocesses and stores it, counts its words, and numbers them.
#include "models/classifier/labelled_corpus.h"

#include <algorithm>
#include <numeric>

#include "base/checksum.h"
#include "base/threads.h"
#include "base/unicode.h"
#include "text/word_counter.h"

namespace weft {
namespace {

// Filled up with spaces.
void append_as_ids(std::string_view bytes, std::vector<Id>& ids) {
  const size_t start = ids.size();
  ids.resize(start + divide_up(std::ssize(bytes), sizeof(Id)), 0x20202020);
  std::ranges::copy(bytes, reinterpret_cast<char*>(ids.data() + start));
}

// Until its words are numbered, an example's ids are the bytes of its text.
template <class Take>
void for_each_stored_token(const LabelledExample& example, std::string& buffer, const Take& take) {
  buffer.assign(reinterpret_cast<const char*>(example.tokens.data()), example.tokens.size_bytes());
  for_each_token(buffer, take, [] {});
}

// Two flags could be the labels 0 and 1.
bool is_multi_hot(const Names& labels) {
  return labels.size() > 2 && std::ranges::all_of(labels, [](const std::string& label) {
           const std::optional<double> number = parse_number<double>(label);
           const std::string word = lower_case(label);
           return number == 0.0 || number == 1.0 || word == "true" || word == "false";
         });
}

// A cell such as "a,b" may be one label or two, and it is read as one.
void warn_of_joined_labels(const WordTable& labels, const std::string& name) {
  for (Id label = 0; label < labels.size(); ++label) {
    const std::string_view joined = labels[label];
    const size_t first = joined.find_first_of(",;|"), last = joined.find_last_of(",;|");
    if (first == std::string_view::npos || labels.find(trim(joined.substr(0, first))) == no_word ||
        labels.find(trim(joined.substr(last + 1))) == no_word)
      continue;
    warn(R"({}: {} is read as one label; give several as a list, such as ["a", "b"], or as {}a {}b)", name,
         quote(joined), label_prefix, label_prefix);
    return;
  }
}

// They differ in case, composition or a last point, or a word clings to them by a space that is not ASCII.
void warn_of_similar_labels(const WordTable& labels, const std::string& name) {
  WordTable keys;
  for (Id label = 0; label < labels.size(); ++label) {
    std::string key = lower_case(to_nfc(labels[label]));
    key.resize(std::min({key.size(), key.find("\u00A0", 1), key.find("\u3000", 1)}));
    if (key.size() > 1 && key.ends_with('.')) key.pop_back();
    const auto [earlier, is_new] = keys.insert(key);
    if (is_new) continue;
    warn("{}: {} and {} are read as two labels; if they are one, spell them alike", name,
         quote(labels[earlier]), quote(labels[label]));
    return;
  }
}

}  // namespace

void prepare_labelled(const ParsedRecord& record, const std::string& file, const RecordOptions& options,
                      Preprocessing preprocessing, std::string& tokens, Names& labels) {
  if (is_multi_hot(record.labels)) {
    throw Error("{}:{}: this list has a flag for each label; list the names or numbers of those that apply",
                file, record.raw.line);
  }
  labels.clear();
  for (const std::string& label : record.labels) {
    const auto is_marked = [](std::string_view token) { return token.starts_with(label_prefix); };
    if (is_marked(label) && std::ranges::all_of(split_tokens(label), is_marked)) {
      prepare_text(label, {}, tokens, &labels);
    } else {
      labels.push_back(label);
    }
  }
  prepare_text(record.text, preprocessing, tokens, options.label_field.empty() ? &labels : nullptr);
  for (std::string& label : labels) label = label_name(label);
  std::erase(labels, "");
  std::ranges::sort(labels);
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
}

void report_unlabelled(const RecordStream& input, Index labelled, Index unlabelled) {
  const RecordOptions& options = input.options();
  if (input.records_read() == 0)
    throw Error("{}: there are no texts; check that this is the right file", input.name());
  if (labelled == 0 && !options.label_field.empty())
    throw Error("{}: no record has a label in {}; name another field", input.name(),
                quote(options.label_field));
  if (labelled == 0 && options.format.has_records())
    throw Error("{}: there are no labels; name their field with {}", input.name(),
                option_name("label-field"));
  if (labelled == 0) {
    throw Error(
        "{}: there are no labels; begin each line with {}NAME, or name the fields of records with {} and {}",
        input.name(), label_prefix, option_name("text-field"), option_name("label-field"));
  }
  if (unlabelled > 0)
    warn("{}: texts without a label: {}; they are skipped", input.name(), show_count(unlabelled));
}

LabelledCorpus::LabelledCorpus(const LabelledSource& source, Preprocessing preprocessing)
    : blocks_(source.corpus.memory, source.corpus.temp_dir) {
  const RecordOptions options{
      .format = source.corpus.format, .label_field = source.label_field, .skips_broken = source.skips_broken};
  IdStore texts(source.corpus.memory, source.corpus.temp_dir);
  read({source.corpus.paths, options}, preprocessing, /*is_valid=*/false, texts);
  const Index training_blocks = texts.blocks();
  if (!source.valid_path.empty())
    read({{source.valid_path}, options}, preprocessing, /*is_valid=*/true, texts);
  const std::vector<Id> label_ids = rank_labels(corpus_name(source.corpus.paths));
  find_words(texts, training_blocks, source);
  number(texts, training_blocks, label_ids);
  if (!source.valid_path.empty() && valid_runs.empty())
    throw Error("{}: none of its labels is in the training text; give two parts of one set",
                source.valid_path);
}

// Where a block ends does not depend on how the input arrives.
void LabelledCorpus::read(RecordStream input, Preprocessing preprocessing, bool is_valid, IdStore& texts) {
  constexpr size_t block_ids = size_t{1} << 16;
  struct Prepared {
    std::string tokens;
    Names labels;
  };
  std::vector<Id> block;
  Checksum sum;
  Index labelled = 0, unlabelled = 0;
  const auto end_block = [&] {
    sum.add_values(block);
    texts.put(texts.blocks(), block);
    block.clear();
  };
  const auto store = [&](const Prepared& example) {
    if (example.labels.empty()) {
      unlabelled += trim(example.tokens).empty() ? 0 : 1;
      return;
    }
    ++labelled;
    block.push_back(static_cast<Id>(example.labels.size()));
    for (const std::string& label : example.labels) {
      block.push_back(labels.insert(label).first);
      label_counts.resize(labels.size());
      label_counts[block.back()] += is_valid ? 0 : 1;
    }
    if (!is_valid && example.labels.size() > 1) ++examples_with_several_labels;
    block.push_back(static_cast<Id>(divide_up(std::ssize(example.tokens), sizeof(Id))));
    append_as_ids(example.tokens, block);
    if (block.size() >= block_ids) end_block();
  };
  input.for_each_batch("reading", nullptr, [&](RecordBatch& batch, int) {
    std::vector<Prepared> all(batch.records().size());
    for (size_t i = 0; i < all.size(); ++i)
      prepare_labelled(batch.records()[i], batch.file_name(), input.options(), preprocessing, all[i].tokens,
                       all[i].labels);
    batch.in_order = [&store, all = std::move(all)] { std::ranges::for_each(all, store); };
  });
  report_unlabelled(input, labelled, unlabelled);
  end_block();
  if (is_valid) return;
  examples = labelled;
  for (Id label = 0; label < labels.size(); ++label) sum.add(labels[label]).add("\n");
  checksum = sum.text();
}

// Returns the new id of each label, or no_word for one that only the validation text has.
std::vector<Id> LabelledCorpus::rank_labels(const std::string& name) {
  const WordTable seen = std::exchange(labels, {});
  const std::vector<Index> counts = std::exchange(label_counts, {});
  std::vector<Id> order(seen.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](Id a, Id b) { return counts[a] > counts[b]; });
  for (const Id label : order) {
    if (counts[label] == 0) break;
    labels.insert(seen[label]);
    label_counts.push_back(counts[label]);
  }
  if (labels.size() < 2)
    throw Error("{}: every text has the label {}; add examples of another", name, quote(labels[0]));
  warn_of_joined_labels(labels, name);
  warn_of_similar_labels(labels, name);
  return labels.find_all(seen);
}

void LabelledCorpus::find_words(const IdStore& texts, Index training_blocks, const LabelledSource& source) {
  WordCounter counter(source.corpus.memory);
  std::atomic<Index> all_tokens = 0;
  parallel_for(training_blocks, [&](Index number, int) {
    try {
      ScannedBlock block{number, {}, {0}, {}, {}};
      block.words.insert(sentence_end);
      std::vector<Id> buffer;
      std::string text;
      for (std::span<const Id> ids = texts.get(number, buffer); !ids.empty(); ++block.counts[end_id]) {
        for_each_stored_token(LabelledExample::take(ids), text, [&](const WordKey& word) {
          const auto [id, is_new] = block.words.insert(word);
          if (is_new) block.counts.push_back(0);
          ++block.counts[id];
        });
      }
      all_tokens += std::accumulate(block.counts.begin(), block.counts.end(), Index{0});
      counter.add(block);
    } catch (...) {
      counter.abandon();
      throw;
    }
  });
  tokens = all_tokens;
  if (tokens == examples)
    throw Error("{}: the texts have labels but no words; check the file, and any {}",
                corpus_name(source.corpus.paths), option_name("text-field"));
  // The rarest features of a large text would be most of the model, and add little to it.
  constexpr Index tokens_per_count = 5'000'000, most = 5;
  min_count = source.corpus.limits.min_count;
  if (min_count == 0)
    min_count = std::clamp<Index>(1 + tokens / tokens_per_count, source.prunes_singletons ? 2 : 1, most);
  const Vocabulary vocabulary = counter.vocabulary({min_count, source.corpus.limits.max_words});
  words = vocabulary.words();
  checksum += Checksum().add_values(vocabulary.counts()).text();
}

void LabelledCorpus::number(IdStore& texts, Index training_blocks, std::span<const Id> label_ids) {
  // Runs are as short as a small index allows, and then long enough for a disk to read them quickly.
  const Index run_ids = std::min<Index>(tokens >> 18, 4096);
  std::vector<std::vector<ExampleRun>> runs_of_block(texts.blocks());
  parallel_for(texts.blocks(), [&](Index block, int) {
    const std::vector<Id> stored = texts.take(block);
    std::vector<ExampleRun>& found = runs_of_block[block];
    std::vector<Id> ids;
    std::string text;
    for (std::span<const Id> rest = stored; !rest.empty();) {
      const LabelledExample example = LabelledExample::take(rest);
      const auto begin = static_cast<Id>(ids.size());
      ids.push_back(0);
      for (const Id label : example.labels) {
        if (label_ids[label] != no_word) ids.push_back(label_ids[label]);
      }
      ids[begin] = static_cast<Id>(ids.size()) - begin - 1;
      if (ids[begin] == 0) continue;
      ids.push_back(0);
      const size_t first_token = ids.size();
      for_each_stored_token(example, text, [&](const WordKey& word) {
        const Id id = words.find(word);
        ids.push_back(id != no_word ? id : -static_cast<Id>(word.text.size()));
        if (id == no_word) append_as_ids(word.text, ids);
      });
      ids.push_back(end_id);
      ids[first_token - 1] = static_cast<Id>(ids.size() - first_token);
      if (found.empty() || found.back().size >= run_ids || block >= training_blocks)
        found.push_back({static_cast<Id>(block), begin, 0});
      found.back().size = static_cast<Id>(ids.size()) - found.back().begin;
    }
    ids.shrink_to_fit();
    blocks_.put(block, std::move(ids));
  });
  for (Index block = 0; block < std::ssize(runs_of_block); ++block) {
    std::vector<ExampleRun>& all = block < training_blocks ? runs : valid_runs;
    all.insert(all.end(), runs_of_block[block].begin(), runs_of_block[block].end());
  }
}

}  // namespace weft
