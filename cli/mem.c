// perfev mem: records and reports memory accesses.
#include "record.h"
#include "replay.h"

enum { OPT_LDLAT = OPT_FIRST_OWN, OPT_PAGE_SIZE, BOTH_TYPES = PERFEV_MEM_LOAD | PERFEV_MEM_STORE };

static const option_spec OWN_RECORD_OPTIONS[] = {
    {'t', "type", "TYPES", "load, store, or load,store (default)"},
    {OPT_LDLAT, "ldlat", "CYCLES", "only loads that take at least this long (default: 30)"},
    {'U', "all-user", NULL, "only in user mode"},
    {'K', "all-kernel", NULL, "only in kernel mode"},
    {0},
};

static const option_spec OWN_REPORT_OPTIONS[] = {
    {'t', "type", "TYPES", "load, store, or load,store (default)"},
    {'s', "sort", "KEYS", "as for `perfev report`"},
    {'j', "json", NULL, "one object a line"},
    {'U', "hide-unresolved", NULL, "only samples in a known function"},
    {'D', "dump-raw-samples", NULL, "one line for each sample"},
    {'x', "field-separator", "SEP", "with -D, separate its fields by SEP"},
    {'p', "phys-data", NULL, "show physical addresses"},
    {OPT_PAGE_SIZE, "data-page-size", NULL, "show the size of the data's page"},
    {0},
};

static const usage USAGE = {
    "usage: perfev mem record [OPTIONS] [--] [COMMAND...]\n       perfev mem report [OPTIONS]",
    "Records and reports memory accesses. Each of the two has its own --help.",
    true,
    {0},
};

static const usage RECORD_USAGE = {
    "usage: perfev mem record [OPTIONS] [--] [COMMAND...]\n\n"
    "Without hardware that samples memory accesses, it samples minor faults, and says so.\n"
    "-e list shows which memory events this machine has.",
    NULL,
    true,
    {OWN_RECORD_OPTIONS, TARGET_OPTIONS, RECORD_OPTIONS, TABLE_OPTIONS},
};

static const usage REPORT_USAGE = {
    "usage: perfev mem report [OPTIONS]\n\nTotals memory accesses by their level, their code and their data.",
    NULL,
    false,
    {OWN_REPORT_OPTIONS, INPUT_OPTIONS, REPLAY_OPTIONS},
};

static uint32_t parse_types(char *list) {
    uint32_t types = 0;
    for (char *word = strtok(list, LIST_SEPARATORS); word; word = strtok(NULL, LIST_SEPARATORS)) {
        bool is_load = !strcasecmp(word, "load") || !strcasecmp(word, "loads");
        if (!is_load && strcasecmp(word, "store") && strcasecmp(word, "stores"))
            usage_error("-t takes load and store", word);
        types |= is_load ? PERFEV_MEM_LOAD : PERFEV_MEM_STORE;
    }
    if (!types) usage_error("-t takes load and store", NULL);
    return types;
}

static const char *event_for(uint32_t types) {
    return types == PERFEV_MEM_LOAD    ? "memory-loads"
           : types == PERFEV_MEM_STORE ? "memory-stores"
                                       : "memory-ops";
}

static int list_memory_events(void) {
    for (uint32_t types = PERFEV_MEM_LOAD; types <= BOTH_TYPES; types += PERFEV_MEM_LOAD) {
        perfev_events *events;
        bool exists =
            perfev_events_new(NULL, &events) == 0 && perfev_events_add(events, event_for(types)) >= 0;
        printf("%-14s %s\n", event_for(types),
               exists ? "available" : "not available: minor-faults stands in");
        perfev_events_close(events);
    }
    return 0;
}

static int mem_record(int argc, char **argv) {
    recording self = {0};
    uint32_t types = BOTH_TYPES;
    char terms[32] = "//", spec[64];
    const char *mode = "";
    for (int option; (option = next_option(argc, argv, &RECORD_USAGE)) != -1;) {
        if (option == 'e' && !strcasecmp(trimmed(optarg), "list")) return list_memory_events();
        if (option == 'e' && !strncasecmp(optarg, "ldlat-", 6)) {
            types = parse_types(optarg + 6); // perf's names
        } else if (option == 't') {
            types = parse_types(optarg);
        } else if (option == OPT_LDLAT) {
            snprintf(terms, sizeof terms, "/ldlat=%" PRIu64 "/",
                     parse_number("--ldlat", optarg, UINT16_MAX, false));
        } else if (option == 'U' || option == 'K') {
            if (*mode) usage_error("give one of --all-user and --all-kernel", NULL);
            mode = option == 'U' ? "u" : "k";
        } else {
            record_option(&self, option);
        }
    }
    if (self.target.what.n_events && (*mode || terms[1] != '/'))
        usage_error("with -e, put ldlat and the modifiers into the event string", NULL);
    snprintf(spec, sizeof spec, "%s%s%s", event_for(types), terms[1] != '/' ? terms : *mode ? ":" : "", mode);
    if (!self.target.what.n_events) add_event_arg(&self.target.what, spec);
    record_option(&self, 'd');
    return record_run(&self, argv + optind);
}

typedef struct {
    uint32_t types;
    bool dump, hide_unresolved, physical, page_size;
    const char *separator;
} memory_view;

static void dump_sample(const memory_view *view, const perfev_record *sample, const perfev_location *code) {
    const char *gap = view->separator ? view->separator : " ";
    int narrow = view->separator ? 0 : 5, wide = view->separator ? 0 : 16;
    printf("%*d%s%*d%s0x%0*" PRIx64 "%s0x%0*" PRIx64 "%s", narrow, sample->pid, gap, narrow, sample->tid, gap,
           wide, sample->ip, gap, wide, sample->addr, gap);
    if (view->physical) printf("0x%016" PRIx64 "%s", sample->phys_addr, gap);
    if (view->page_size) {
        uint64_t size = sample->data_page_size >> 10;
        const char *unit = "KMGT";
        for (; size >= 1024 && unit[1]; size >>= 10) unit++;
        size ? printf("%" PRIu64 "%c%s", size, *unit, gap) : printf("N/A%s", gap);
    }
    printf("%*" PRIu64 "%s0x%0*" PRIx64 "%s", narrow, sample->weight, gap, view->separator ? 0 : 6,
           sample->data_src, gap);
    char *place = allocated(strlen(code->file) + strlen(code->symbol) + sizeof "???:???", 1);
    sprintf(place, "%s:%s", *code->file ? code->file : "???", *code->symbol ? code->symbol : "???");
    view->separator ? put_csv(stdout, place, gap) : (void)put_text(stdout, place);
    putchar('\n');
    free(place);
}

static const perfev_location *code_of(const replay *self, const perfev_record *sample) {
    return present(perfev_report_resolve(self->report, sample->pid, sample->ip));
}

static bool wants(replay *self, const perfev_record *sample) {
    const memory_view *view = self->context;
    uint32_t operation = sample->data_src & BOTH_TYPES;
    return (!operation || operation & view->types) &&
           (!view->hide_unresolved || *code_of(self, sample)->symbol);
}

static void show(replay *self, const perfev_record *record) {
    if (record->type == PERFEV_RECORD_SAMPLE) dump_sample(self->context, record, code_of(self, record));
}

static int mem_report(int argc, char **argv) {
    memory_view view = {.types = BOTH_TYPES};
    replay self = {.wants = wants, .context = &view};
    const char *sort = NULL;
    bool json = false;
    for (int option; (option = next_option(argc, argv, &REPORT_USAGE)) != -1;) {
        switch (option) {
        case 't': view.types = parse_types(optarg); break;
        case 's': sort = optarg; break;
        case 'j': json = true; break;
        case 'U': view.hide_unresolved = true; break;
        case 'D': view.dump = true, self.show = show; break;
        case 'x': view.separator = strcmp(optarg, "\\t") ? optarg : "\t"; break;
        case 'p': view.physical = true; break;
        case OPT_PAGE_SIZE: view.page_size = true; break;
        default: replay_option(&self, option);
        }
    }
    if (optind < argc) usage_error("give the recording with -i", argv[optind]);
    if (view.dump ? json || sort || (view.separator && !*view.separator) : view.separator != NULL)
        usage_error("-x needs -D and a separator, and -D excludes --json and --sort", NULL);
    char keys[160];
    snprintf(keys, sizeof keys, "%smem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked%s%s",
             view.types == PERFEV_MEM_STORE ? "" : "local_weight,", view.physical ? ",phys_daddr" : "",
             view.page_size ? ",data_page_size" : "");
    int status = replay_open(&self);
    if (!status && view.dump)
        printf("# PID, TID, IP, ADDR, %s%sLOCAL WEIGHT, DSRC, SYMBOL\n", view.physical ? "PHYS ADDR, " : "",
               view.page_size ? "DATA PAGE SIZE, " : "");
    if (!status)
        status = view.dump ? replay_run(&self, NULL)
                           : report_table(&self, sort ? sort : keys, &(table_format){.json = json});
    replay_free(&self);
    return status;
}

int mem_main(int argc, char **argv) {
    // As in perf, options may stand before the word too.
    for (int i = 1; i < argc && strcmp(argv[i], "--"); i++) {
        bool records = !strcmp(argv[i], "record");
        if (!records && strcmp(argv[i], "report")) continue;
        memmove(argv + i, argv + i + 1, (argc - i) * sizeof *argv);
        return (records ? mem_record : mem_report)(argc - 1, argv);
    }
    next_option(argc, argv, &USAGE);
    usage_error("give record or report", NULL);
}
