// Reading the command line.
#include "cli.h"
#include <ctype.h>

void usage_error(const char *problem, const char *argument) {
    fprintf(stderr, "perfev: %s", problem);
    if (argument) {
        fputs(": '", stderr);
        put_text(stderr, argument);
        fputc('\'', stderr);
    }
    fputs("\n  hint: --help shows the usage\n", stderr);
    exit(EXIT_USAGE);
}

int next_option(int argc, char **argv, const char *letters, const struct option *longs, const char *help) {
    // A leading plus must stay first; the colon tells a missing value from an unknown option.
    char all[64];
    snprintf(all, sizeof all, "%s:%s", *letters == '+' ? "+" : "", letters + (*letters == '+'));
    int option = getopt_long(argc, argv, all, longs, NULL);
    if (option != '?' && option != ':') return option;
    const char *word = argv[optind - 1];
    if (option == '?' && (optopt == 'h' || !strcmp(word, "--help"))) {
        fputs(help, stdout);
        exit(finish_output(stdout, 0));
    }
    char letter[] = {'-', (char)optopt, 0};
    if (option == ':') usage_error("this option needs a value", word);
    usage_error("there is no such option",
                optopt > ' ' && optopt < 127 && strncmp(word, "--", 2) ? letter : word);
}

void parse_json_and_root(int argc, char **argv, const char *help, bool *json, perfev_host *host) {
    static const struct option longs[] = {
        {"json", no_argument, NULL, 'j'}, {"root", required_argument, NULL, OPT_ROOT}, {0}};
    *host = (perfev_host){.size = sizeof *host};
    *json = false;
    for (int option; (option = next_option(argc, argv, "j", longs, help)) != -1;) {
        if (option == 'j') *json = true;
        if (option == OPT_ROOT) host->root = optarg;
    }
}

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

char *appended(char *list, const char *more) {
    size_t size = (list ? strlen(list) : 0) + strlen(more) + 2;
    char *joined = allocated(size, 1);
    snprintf(joined, size, "%s%s%s", list ? list : "", list ? "," : "", more);
    free(list);
    return joined;
}
