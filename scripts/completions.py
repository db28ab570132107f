"""Shell completion. The command itself supplies the words, from its own tables."""


def bash() -> str:
    return """\
# bash completion for tuneprof
_tuneprof() {
    # COMP_WORDS splits at : and =, which the names of settings hold.
    local line=${COMP_LINE:0:COMP_POINT} words
    read -ra words <<< "$line"
    [[ $line == *[[:space:]] ]] && words+=("")
    mapfile -t COMPREPLY < <(tuneprof --complete "${words[@]:1}" 2>/dev/null)
    local typed=${words[-1]}
    if [[ $typed == *:* && $COMP_WORDBREAKS == *:* ]]; then
        COMPREPLY=("${COMPREPLY[@]#"${typed%:*}:"}")
    fi
    [[ ${COMPREPLY[0]-} == *= ]] && compopt -o nospace 2>/dev/null
    return 0
}
complete -o default -F _tuneprof tuneprof
"""


def zsh() -> str:
    return """\
#compdef tuneprof
local -a found
found=(${(f)"$(tuneprof --complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
if (( ! $#found )); then
    _files
elif [[ $found[1] == *= ]]; then
    compadd -S '' -a found
else
    compadd -a found
fi
"""
