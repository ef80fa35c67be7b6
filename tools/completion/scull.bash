# shellcheck shell=bash
# Completes scull's command line in bash. Where scull offers nothing, bash offers files.

_scull() {
  # bash has split the words at "=" and ":" too, so they are taken from the line itself.
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line != *[[:space:]] ]] || words+=("")
  mapfile -t COMPREPLY < <("${words[0]/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null)
  if [[ ${COMPREPLY[0]:-} == *[=.] ]]; then compopt -o nospace 2>/dev/null; fi
}

complete -o default -F _scull scull
