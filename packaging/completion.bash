# Bash completion for all the tools of weft. It reads their --help, so it knows whatever they do.
# shellcheck shell=bash

# _weft_entries HELP HEADING: the entries under a heading, without their descriptions. Such as "-m,--model FILE".
_weft_entries() {
  awk -v heading="^($2):\$" '
    /^[^ ]/ { is_wanted = $0 ~ heading }
    is_wanted && /^  [^ ]/ { print $1, (index($0, "  " $1 " " $2) == 1 ? $2 : "") }' <<<"$1"
}

_weft_offer() { mapfile -t COMPREPLY < <(compgen "$@" -- "$word"); }

# _weft_offer_values KIND: such as FILE, N or auto|cpu|N. What is in capitals stands for a value of that kind.
_weft_offer_values() {
  case $1 in
    *FILE* | MODEL | ARPA) ;;
    DIR) compopt +o default -o dirnames ;;
    *) compopt +o default ;;
  esac 2>/dev/null
  _weft_offer -W "$(tr '|' '\n' <<<"$1" | grep '^[[:lower:][:digit:]]')"
}

_weft() {
  local tool=${1/#\~\//$HOME/} word=$2 before=$3 help subcommands names kind options=
  COMPREPLY=()
  help=$("$tool" --help 2>/dev/null) || return 0
  subcommands=$(_weft_entries "$help" Subcommands)
  if [[ $subcommands ]] && ((COMP_CWORD > 1)); then
    help=$("$tool" "${COMP_WORDS[1]}" --help 2>/dev/null) || return 0
  elif [[ $subcommands && $word != -* ]]; then
    compopt +o default 2>/dev/null
    _weft_offer -W "$subcommands"
    return 0
  fi

  # Bash takes the = of --name=value for a word.
  [[ $word == = ]] && word=
  [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}
  while read -r names kind; do
    if [[ $kind && ,$names, == *,"$before",* ]]; then
      _weft_offer_values "$kind"
      return 0
    fi
    options+=" ${names##*,}"
  done < <(_weft_entries "$help" 'Options|Flags')
  if [[ $word == -* ]]; then _weft_offer -W "$options"; fi
}

# The tools on the PATH, and the one under whose name this file was loaded. By default a word is a file.
# shellcheck disable=SC2046
complete -o default -F _weft $(compgen -c weft-) "${BASH_SOURCE[0]##*/}"
