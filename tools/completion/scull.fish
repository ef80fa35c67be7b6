# Completes scull's command line in fish. Where scull offers nothing, fish offers files.

function __scull_completions
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l typed (commandline --current-token --cut-at-cursor)
    $words[1] --complete $words[2..] "$typed" 2>/dev/null | string match --regex '.+'
end

complete --command scull --condition '__scull_completions >/dev/null' --no-files \
    --arguments '(__scull_completions)'
