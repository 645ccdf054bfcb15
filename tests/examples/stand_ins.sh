# Is read before each command of the documentation. It keeps the trainers brief, stands in for other projects'
# programs, and lets nothing else run but a few filters. $launcher starts ranks, or is empty without MPI.
# shellcheck shell=bash
set -e
top=${BASH_SOURCE[0]%/tests/examples/*}
whole_path=$PATH
PATH=${PATH%%:*}

command_not_found_handle() {
  case $1 in
  awk | cat | cut | diff | env | grep | head | sed | shuf | sort | tail | tr | wc) PATH=$whole_path "$@" ;;
  *)
    echo "$1 cannot run here: give it a stand-in, or a row in tests/examples/elsewhere.txt" >&2
    return 127
    ;;
  esac
}

# Of an option that is given twice the last wins. --restart passes over the stock's checkpoint.
ranks=()
weft-cslm() { env "${ranks[@]}" weft-cslm "$@" --max-steps 2 --hidden 16 --restart; }
weft-nmt() {
  local shape=(--size 16)
  [[ $* != *transformer* ]] || shape=(--size 64 --layers 1)
  env "${ranks[@]}" weft-nmt "$@" --max-steps 2 "${shape[@]}"
}
weft-skipgram() {
  [[ $* != *--char-ngrams* ]] || set -- "$@" --buckets 100
  env "${ranks[@]}" weft-skipgram "$@"
}

# A launcher's own options are for machines that are not here.
mpirun() {
  while [[ $1 != weft-* ]]; do shift; done
  read -ra ranks <<<"${launcher:-}"
  "$@"
}
srun() { mpirun "$@"; }

# moses -f INI -n-best-list FILE ... <SOURCE >OUTPUT. Each line may come back whole, or without its first word.
moses() {
  [[ -f $2 && $3 == -n-best-list ]]
  awk -v list="$4" '
    function offer(score) { print NR - 1, "|||", $0, "||| LM0=", score, "WordPenalty0=", -NF, "|||", score >list }
    { print; offer(-NF); sub(/^[^ ]+ /, ""); offer(-NF - 2) }'
}

# The stock's files of these kinds are not packed.
xzcat() { cat "$@"; }
unzip() { [[ $1 == -p ]] && cat "$2"; }
less() { cat "$@"; }

man() {
  if [[ $1 == -l ]]; then [[ -f $top/$2 ]]; else compgen -G "$top/man/${*: -1}.[1-9]"; fi
}
