// Numbers and lists from the command line, and memory.
#include "cli.h"
#include <ctype.h>
#include <stdarg.h>
#include <time.h>

char *trimmed(char *text) {
    while (isspace((unsigned char)*text)) text++;
    for (size_t len = strlen(text); len && isspace((unsigned char)text[len - 1]);) text[--len] = 0;
    return text;
}

uint64_t parse_number(const char *option, char *text, uint64_t max, bool suffixes) {
    static const char UNITS[] = "KMG";
    char *end;
    text = trimmed(text);
    errno = 0;
    uint64_t number = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
    const char *unit = suffixes && *end ? strchr(UNITS, toupper((unsigned char)*end)) : NULL;
    int shift = unit ? 10 * (int)(unit - UNITS + 1) : 0;
    if (!isdigit((unsigned char)*text) || errno || end[unit != NULL] || !number || number > max >> shift) {
        char problem[96];
        snprintf(problem, sizeof problem, "%s needs a whole number from 1 to %" PRIu64, option, max);
        usage_error(problem, text);
    }
    return number << shift;
}

void *allocated(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) exit(system_error("allocate", "memory"));
    return memory;
}

void *resized(void *array, size_t count, size_t size) {
    void *memory = count <= SIZE_MAX / size ? realloc(array, count ? count * size : 1) : NULL;
    if (!memory) exit(system_error("allocate", "memory"));
    return memory;
}

char *formatted(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0) exit(system_error("allocate", "memory"));
    va_end(arguments);
    return text;
}

char *appended(char *list, const char *more) {
    char *joined = formatted("%s%s%s", list ? list : "", list ? "," : "", more);
    free(list);
    return joined;
}

double parse_percent(const char *option, char *text) {
    char *end;
    double percent = strtod(text = trimmed(text), &end);
    if (end == text || end[*end == '%'] || !(percent >= 0 && percent <= 100))
        usage_error(formatted("%s needs a percentage from 0 to 100", option), text);
    return percent / 100;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}
