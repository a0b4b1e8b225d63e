#compdef perfev
# Completion of perfev for zsh. Subcommands, options and events are asked of the command itself.

local program=$words[1]
local -a subcommand=($words[2]) choices
[[ $words[2] == mem ]] && (( CURRENT > 3 )) && subcommand+=($words[3])

if (( CURRENT == 2 )); then
    choices=($($program --help | awk '/^  [a-z]/ { print $1 }'))
elif (( $words[(i)--] < CURRENT )); then
    _files
    return
elif [[ $words[2] == mem && $CURRENT == 3 && $PREFIX != -* ]]; then
    choices=(record report)
elif [[ $words[CURRENT-1] == (-e|--event) || $words[2] == resolve && $PREFIX != -* ]]; then
    compset -P '*[,{]'
    choices=($($program list "$PREFIX*" 2>/dev/null | awk '$1 ~ /^(yes|user|system)$/ { print $2 }'))
elif [[ $PREFIX == -* ]]; then
    choices=($($program $subcommand --help 2>/dev/null | grep -oE '^  (-., |    )--[a-z-]+' | cut -c7-))
fi
compadd -a choices || _files
