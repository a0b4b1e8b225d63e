// Reading options by their tables, and --help.
#include "cli.h"

enum { MAX_OPTIONS = 96, HELP_COLUMN = 30, OPT_ROOT = OPT_FIRST_HOST, OPT_TABLES, OPT_CPU_ID };

const option_spec TABLE_OPTIONS[] = {
    {OPT_TABLES, "event-tables", "DIR", "the folder of the vendors' tables (default: $PERFEV_EVENT_TABLES)"},
    {OPT_CPU_ID, "cpu-id", "ID", "take the tables of this CPU, as in GenuineIntel-6-8F-8"},
    {0},
};
const option_spec ROOT_OPTIONS[] = {
    {OPT_ROOT, "root", "DIR", "describe the machine whose sys/ and proc/ are in DIR"},
    {0},
};

bool host_option(perfev_host *host, int option) {
    host->size = sizeof *host;
    switch (option) {
    case OPT_ROOT: host->root = optarg; return true;
    case OPT_TABLES: host->event_tables = optarg; return true;
    case OPT_CPU_ID: host->cpu_id = optarg; return true;
    default: return false;
    }
}

const char *default_build_id_dir(void) {
    static char *in_home;
    const char *named = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
    if (named && *named) return named;
    if (!in_home && home && *home) in_home = formatted("%s/.debug", home);
    return in_home;
}

static _Noreturn void refuse(const char *problem, const char *argument, const char *hint) {
    fprintf(stderr, "perfev: %s", problem);
    if (argument) {
        fputs(": '", stderr);
        put_text(stderr, argument);
        fputc('\'', stderr);
    }
    fprintf(stderr, "\n  hint: %s\n", hint);
    exit(EXIT_USAGE);
}

void usage_error(const char *problem, const char *argument) {
    refuse(problem, argument, "--help shows the usage");
}

// The options of a subcommand, as getopt_long takes them.
typedef struct {
    const option_spec *specs[MAX_OPTIONS];
    // The letter of each, or 0 if it has none or an earlier one has taken it.
    char own_letters[MAX_OPTIONS];
    size_t count;
    char letters[3 * MAX_OPTIONS];
    struct option longs[MAX_OPTIONS];
} parser;

static int argument_kind(const option_spec *spec) {
    return !spec->value ? no_argument : *spec->value == '[' ? optional_argument : required_argument;
}

static void prepare(parser *self, const usage *how) {
    // The colon tells a missing value from an unknown option.
    char *letter = stpcpy(self->letters, how->takes_command ? "+:" : ":");
    struct option *next_long = self->longs;
    for (const option_spec *const *table = how->tables; *table; table++)
        for (const option_spec *spec = *table; spec->code; spec++) {
            if (spec->code < OPT_NO_EFFECT && !strchr(self->letters, spec->code)) {
                self->own_letters[self->count] = *letter++ = (char)spec->code;
                for (int colons = argument_kind(spec); colons > 0; colons--) *letter++ = ':';
            }
            if (spec->name) *next_long++ = (struct option){spec->name, argument_kind(spec), NULL, spec->code};
            self->specs[self->count++] = spec;
        }
}

static void put_help(const parser *self, const usage *how) {
    printf("%s\n\n", how->start);
    for (size_t i = 0; i < self->count; i++) {
        const option_spec *spec = self->specs[i];
        if (!spec->help) continue;
        char letter = self->own_letters[i];
        int used = letter ? printf("  -%c%s", letter, spec->name ? ", " : "") : printf("      ");
        if (spec->name) used += printf("--%s", spec->name);
        if (spec->value)
            used += *spec->value == '[' ? printf("[=%s", spec->value + 1) : printf(" %s", spec->value);
        printf("%*s", used + 2 < HELP_COLUMN ? HELP_COLUMN - used : 2, "");
        for (const char *at = spec->help; *at; at++)
            *at == '\n' ? printf("\n%*s", HELP_COLUMN, "") : putchar(*at);
        putchar('\n');
    }
    if (how->end) printf("\n%s\n", how->end);
}

int next_option(int argc, char **argv, const usage *how) {
    parser self = {0};
    prepare(&self, how);
    int option = getopt_long(argc, argv, self.letters, self.longs, NULL);
    if (option != '?' && option != ':') return option;
    const char *word = argv[optind - 1];
    if (option == '?' && (optopt == 'h' || !strcmp(word, "--help"))) {
        put_help(&self, how);
        exit(finish_output(stdout, 0));
    }
    if (option == ':') usage_error("this option needs a value", word);
    bool is_letter = optopt > ' ' && optopt < 127 && !strchr(self.letters, optopt);
    refuse("there is no such option", is_letter ? (char[]){'-', (char)optopt, 0} : word,
           "--help lists the options; any other of perf's is refused, and never ignored");
}

bool was_a_letter(char **argv) {
    return strncmp(argv[optind - 1 - (optarg == argv[optind - 1])], "--", 2) != 0;
}
