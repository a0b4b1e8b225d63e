# Completion of perfev for bash. Subcommands, options and events are asked of the command itself.
# shellcheck shell=bash

_perfev() {
    local program=${COMP_WORDS[0]} subcommand=("${COMP_WORDS[1]}") choices=
    # Bash splits words at colons and equals signs, which events hold.
    local line=${COMP_LINE:0:COMP_POINT}
    local word=${line##*[[:space:]]} before=()
    read -ra before <<<"${line%"$word"}"
    [[ ${before[1]-} != mem || ${#before[@]} -le 2 ]] || subcommand+=("${before[2]}")

    if [[ ${#before[@]} = 1 ]]; then
        choices=$("$program" --help | awk '/^  [a-z]/ { print $1 }')
    elif [[ " ${before[*]} " = *" -- "* ]]; then
        return
    elif [[ ${before[*]:1} = mem && $word != -* ]]; then
        choices='record report'
    elif [[ ${before[-1]} =~ ^(-e|--event)$ || ${before[1]} = resolve && $word != -* ]]; then
        word=${word##*[,\{]}
        choices=$("$program" list "$word*" 2>/dev/null | awk '$1 ~ /^(yes|user|system)$/ { print $2 }')
    elif [[ $word = -* ]]; then
        choices=$("$program" "${subcommand[@]}" --help 2>/dev/null | grep -oE '^  (-., |    )--[a-z-]+' | cut -c7-)
    fi

    # Bash replaces only what follows its own last break, and with no choice offers files.
    local replaced=${line##*[[:space:]:=]} choice
    COMPREPLY=()
    while read -r choice; do
        [[ $choice && $choice = "$word"* ]] && COMPREPLY+=("$replaced${choice#"$word"}")
    done <<<"${choices// /$'\n'}"
    return 0
}

complete -o default -F _perfev perfev
