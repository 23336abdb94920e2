# relay PATTERN SCRIPT
# Copies its input line by line, and puts the lines that begin with PATTERN through a sed script.
# No sed is sure to pass a line on before the next has come.
relay() {
    LC_ALL=C
    while IFS= read -r line; do
        case $line in
            $1*) printf '%s\n' "$line" | command -p sed -e "$2" ;;
            *) printf '%s\n' "$line" ;;
        esac || exit
    done
}

# The provider has to keep this process's id, so the relay is beside it, behind a pipe with a name.
pipe=$plan/pipe-$$
command -p rm -f "$pipe" && command -p mkfifo -m 600 "$pipe" || exit
