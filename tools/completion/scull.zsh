#compdef scull
# Completes scull's command line in zsh. Where scull offers nothing, zsh offers files.

local -a found
found=(${(f)"$(${~words[1]} --complete "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
if (($#found == 0)); then
  compset -P '*='
  _files
  return
fi
# A word that ends in "=" or "." is to be continued, so no space follows it.
compadd -Q -S '' -- ${(M)found:#*[=.]}
compadd -Q -- ${found:#*[=.]}
return 0
