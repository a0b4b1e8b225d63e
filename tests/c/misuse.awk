# Turns each function in perfev.h into calls that misuse one argument at a time, for misuse.c. A parameter
# of a type that is not known here stops the build, so a new export cannot escape.
/^(\/\/|#|typedef|struct|extern|}|$)/ { next }
/^ / && declaration == "" { next }
{ declaration = declaration $0 }
/\);$/ { emit(declaration); declaration = "" }

function emit(text,    name, count, parameters, i, j, kinds, arguments) {
    match(text, /perfev_[a-z_]*\(/)
    name = substr(text, RSTART, RLENGTH - 1)
    result = substr(text, 1, RSTART - 1) ~ /\*/ ? "POINTER" : "NUMBER"
    text = substr(text, RSTART + RLENGTH)
    sub(/\);$/, "", text)
    count = text == "void" ? 0 : split(text, parameters, ",")
    for (i = 1; i <= count; i++) kinds[i] = kind(parameters[i])
    for (i = 1; i <= count; i++) {
        arguments = ""
        for (j = 1; j <= count; j++) arguments = arguments (j > 1 ? ", " : "") (j == i ? "(BAD_" kinds[j] ")" : "(GOOD_" kinds[j] ")")
        printf "MISUSE(%s, %d, %s, %s(%s(%s)))\n", name, i, kinds[i], result, name, arguments
    }
}

function kind(parameter) {
    gsub(/const |struct |perfev_/, "", parameter)
    if (parameter ~ /argv/) return "argv"
    if (parameter ~ /\*\*/) return parameter ~ /void/ ? "data_out" : "handle_out"
    sub(/^ */, "", parameter)
    sub(/[a-z_]*$/, "", parameter)
    sub(/ \*$/, "_pointer", parameter)
    sub(/ *$/, "", parameter)
    return parameter
}
