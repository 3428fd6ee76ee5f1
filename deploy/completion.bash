#!/usr/bin/env bash
# Completion of hone and honed, for bash and for zsh's bashcompinit. It reads the program's own
# --help, so it knows whatever that version takes.

# The first column of the section "Commands:".
_hone_commands() { awk '!NF { listing = 0 } listing { print $1 } /^Commands:/ { listing = 1 }'; }

# Each name of each option, then its value's form if it takes one, then a tab and its description.
_hone_options() {
  awk '/^  -h,--help/ { column = index($0, "Print") }
  /^  -/ {
    long = substr($0, column - 1, 1) != " "
    split(long ? $0 : substr($0, 1, column - 1), label, " ")
    if (long) getline
    count = split(label[1], names, ",")
    for (i = 1; i <= count; i++) print names[i] " " label[2] "\t" substr($0, column)
  }'
}

_hone() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local command=("${COMP_WORDS[0]/#\~/$HOME}") help word choices='' option operators
  help=$("${command[@]}" --help 2>/dev/null) || return
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    _hone_commands <<<"$help" | grep -qxF -- "$word" || continue
    command+=("$word")
    help=$("${command[@]}" --help)
  done

  option=$(_hone_options <<<"$help" | awk -F '\t' -v name="$previous " \
    'index($1, name) == 1 && $1 != name { gsub(/ \(default[^)]*\)/, ""); sub(/.*: /, "", $2); print "=" $2; exit }')
  operators=$(sed -n 's/ \[[^]]*\] gives .*//p' <<<"$help" | paste -sd '|')
  if [[ -n $option ]]; then
    # A description that is a list, "a, b or c", gives the values. Otherwise file names are offered.
    if [[ $option =~ ^=([a-z0-9_]+,\ )*[a-z0-9_]+\ or\ [a-z0-9_]+$ ]]; then
      choices=$(sed 's/^=//; s/,//g; s/ or / /' <<<"$option")
    fi
  elif [[ $current == -* ]]; then
    choices=$(_hone_options <<<"$help" | cut -d ' ' -f 1 | sort -u)
  elif [[ -n $operators && ! " ${COMP_WORDS[*]:0:COMP_CWORD} " =~ \ ($operators)\  ]]; then
    choices=${operators//|/ }
  else
    choices=$(_hone_commands <<<"$help")
  fi
  COMPREPLY=()
  while read -r word; do COMPREPLY+=("$word"); done < <(compgen -W "$choices" -- "$current")
}

complete -o default -F _hone hone honed
