// Prints the answers to queries.
#include "embed/answers.h"

#include "formats/write_vectors.h"

namespace weft {
namespace {

using Rows = QueryReader::Rows;

Rows rows_of(const std::vector<std::string>& words, const WordTable& keys) {
  Rows rows;
  for (const std::string& word : words) {
    rows.push_back(keys.find(word));
    if (rows.back() == no_word) throw Error("{}", unknown_word_message(word));
  }
  return rows;
}

Query query_of(const Rows& rows, const Query& common) {
  Query query = rows.size() == 3 ? analogy_query(rows[0], rows[1], rows[2]) : Query{rows, {}};
  query.plus.insert(query.plus.end(), common.plus.begin(), common.plus.end());
  query.minus.insert(query.minus.end(), common.minus.begin(), common.minus.end());
  return query;
}

std::string label_of(const Rows& rows, const WordTable& keys) {
  std::string label;
  for (const Id row : rows) label.append(label.empty() ? "" : " ").append(keys[row]);
  return label;
}

}  // namespace

void print_answers(const WordVectors& units, QueryReader& queries, const AnswerOptions& options,
                   OutputFile& out) {
  const Query common{rows_of(options.plus, units.words), rows_of(options.minus, units.words)};
  for (std::vector<Rows> batch; !(batch = queries.next_batch(units.words)).empty(); out.flush()) {
    std::vector<Query> searches;
    searches.reserve(batch.size());
    for (const Rows& rows : batch) searches.push_back(query_of(rows, common));
    search(units, searches, options.method, options.top, [&](Index i, std::span<const Neighbour> answers) {
      const std::string label = label_of(batch[i], units.words);
      for (const Neighbour& each : answers)
        out.print("{}\t{}\t{:.6f}\n", label, units.words[each.row], each.score);
    });
  }
  if (queries.is_stdin_empty() && !options.plus.empty())
    throw UsageError("--plus adds to a query, and there is none; give the first word without --plus");
}

void print_rows(const WordVectors& vectors, QueryReader& queries, OutputFile& out) {
  for (std::vector<Rows> batch; !(batch = queries.next_batch(vectors.words)).empty(); out.flush()) {
    std::string text;
    for (const Rows& rows : batch)
      append_row(text, vectors.words[rows[0]], vectors.row(rows[0]), VectorFormat::text, Digits::exact);
    out.write(text);
  }
}

}  // namespace weft
