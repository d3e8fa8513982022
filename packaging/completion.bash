# Bash completion for sheaf. It asks the program for its commands and flags, and leaves files to bash.

_sheaf() {
    local word=${COMP_WORDS[COMP_CWORD]} words
    if ((COMP_CWORD == 1)); then
        words=$("$1" --help 2>/dev/null | awk '/^  [a-z]/ { print $1 }')
    elif [[ $word == -* ]]; then
        words=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | awk '/^  --/ { print $1 }')
    elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == --role ]]; then
        words='coordinator worker server'
    else
        return
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _sheaf sheaf
