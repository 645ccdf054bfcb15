# The demo's first part: trains word vectors, shows neighbours and analogies, and draws a map.
# shellcheck shell=sh
: "${bin:?}" "${corpus:?}" "${out:?}"

vectors=$out/vectors.bin
vocabulary=$out/vocabulary.txt
favourite_words='king computer violin whale france yellow'
mapped_words='king bishop italy river whale sparrow wheat yellow copper violin computer algebra'
favourite_analogies='man king woman
man father woman
good better bad'

# Passes on the lines whose words are all in the vocabulary, or among its first $1 words.
known() {
  awk -v rows="$1" 'NR == FNR { if (rows == "all" || NR <= rows + 1) known[$1]; next }
    { for (i = 1; i <= NF; i++) if (!($i in known)) next; print }' "$vocabulary" -
}

# As many words as $1 has: those that are known, then frequent long words, which tend to carry meaning, then any.
choose_words() {
  {
    echo "$1" | tr ' ' '\n'
    awk 'length($1) > 6 && ++n <= 20 { print $1 }' "$vocabulary"
    awk '$1 != "</s>" && ++n <= 20 { print $1 }' "$vocabulary"
  } | known "$2" | awk -v wanted="$(echo "$1" | wc -w)" '!seen[$0]++ && ++n <= wanted'
}

# Folds lines of "query TAB word TAB cosine" into one line for each query.
lay_out() {
  awk -F '\t' -v width="$1" '
    NR == 1 || $1 "" != query {
      label = query = $1 ""
      if (split(query, word, " ") == 3) label = word[1] " is to " word[2] " as " word[3] " is to"
      printf "%s  %-" width "s", (NR > 1 ? "\n" : ""), label
    }
    { printf "  %s (%.2f)", $2, $3 }
    END { print "" }'
}

quoted() {
  sed "s/'/'\\\\''/g; /[^[:alnum:]_]/s/.*/'&'/"
}

heading "Training word vectors"
"$bin/weft-vocab" "$corpus" --min-count 1 --quiet -o "$vocabulary"
if awk '{ tokens += $2 } END { exit tokens < 200000 }' "$vocabulary"; then
  "$bin/weft-vocab" "$corpus" --min-count 5 --quiet -o "$vocabulary"
  show "$bin/weft-skipgram" "$corpus" --size 128 --sample 1e-4 -o "$vectors"
else
  echo "The text is small, so every word is kept and it is read more often. Expect rough results."
  show "$bin/weft-skipgram" "$corpus" --size 128 --min-count 1 --epochs 50 --quiet -o "$vectors"
fi

heading "Nearest neighbours, with their cosines"
choose_words "$favourite_words" all | "$bin/weft-vectors" nearest "$vectors" --top 4 >"$out/neighbours.tsv"
lay_out 12 <"$out/neighbours.tsv"
suggest weft-vectors nearest "$vectors" "$(choose_words "$favourite_words" all | head -n 1 | quoted)"

analogies=$(echo "$favourite_analogies" | known all)
if [ -n "$analogies" ]; then
  heading "Analogies"
  echo "$analogies" | "$bin/weft-vectors" analogy "$vectors" --top 2 >"$out/analogies.tsv"
  lay_out 34 <"$out/analogies.tsv"
  suggest weft-vectors analogy "$vectors" "$(echo "$analogies" | head -n 1)"
fi

# Among rare words the neighbours are mostly obscure, so the map keeps to the common ones.
heading "A map of words and their neighbours"
choose_words "$mapped_words" 15000 | show "$bin/weft-vectors" plot "$vectors" --limit 15000 --top 7 -o "$out/map.svg"
echo "Open $out/map.svg in a browser."
