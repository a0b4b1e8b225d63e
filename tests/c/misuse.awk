# Turns each function in perfev.h into a test for misuse.c: a list of its parameters, and a wrapper that
# takes its arguments as an array of 64-bit words.
BEGIN { function_name = "perfev_[a-z0-9_]*\\(" }

declaration != "" || (/^[a-z]/ && !/^typedef/ && $0 ~ function_name) { declaration = declaration $0 }

declaration != "" && /;$/ {
    emit(declaration)
    declaration = ""
}

function trim(text) {
    sub(/^ +/, "", text)
    sub(/ +$/, "", text)
    return text
}

function emit(text,    name, returns_pointer, count, parameters, i, type, parameter, arguments, list) {
    match(text, function_name)
    name = substr(text, RSTART, RLENGTH - 1)
    returns_pointer = substr(text, 1, RSTART - 1) ~ /\*/
    text = substr(text, RSTART + RLENGTH)
    sub(/\);$/, "", text)
    count = text == "void" ? 0 : split(text, parameters, ",")
    for (i = 1; i <= count; i++) {
        match(parameters[i], /[a-z0-9_]+$/)
        parameter = substr(parameters[i], RSTART)
        type = trim(substr(parameters[i], 1, RSTART - 1))
        arguments = arguments (i > 1 ? ", " : "") "(" type ")" (type ~ /\*|_fn$/ ? "(uintptr_t)" : "") "words[" (i - 1) "]"
        gsub(/const ?|struct /, "", type)
        list = list "{\"" type "\", \"" parameter "\"}, "
    }
    printf "static int64_t call_%s(const uint64_t *words) {\n", name
    if (count == 0) print "    (void)words;"
    printf "    return %s(%s)%s;\n}\n", name, arguments, returns_pointer ? " ? 0 : NULL_RESULT" : ""
    printf "TEST(misuse_of_%s) {\n", name
    printf "    misuse(\"%s\", call_%s, (const parameter[]){%s{NULL, NULL}});\n}\n", name, name, list
}
