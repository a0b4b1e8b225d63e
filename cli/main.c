// The perfev command: picks the subcommand.
#include "cli.h"
#include <fcntl.h>
#include <unistd.h>

static const struct {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} COMMANDS[] = {
    {"stat", "count events for a command, processes or the system", stat_main},
    {"record", "sample into a perf.data file", record_main},
    {"report", "total a recording's samples", report_main},
    {"diff", "compare the totals of two recordings", diff_main},
    {"script", "print a recording's samples one by one", script_main},
    {"mem", "record and report memory accesses", mem_main},
    {"list", "show the events and metrics that there are, and which of them open", list_main},
    {"resolve", "show what an event string means", resolve_main},
    {"doctor", "show what this user can measure here, and how to get the rest", doctor_main},
};

static int help(FILE *out, int status) {
    fputs("usage: perfev COMMAND [OPTIONS]\n\n", out);
    for (size_t i = 0; i < LENGTH(COMMANDS); i++)
        fprintf(out, "  %-9s%s\n", COMMANDS[i].name, COMMANDS[i].summary);
    fputs("\n`perfev COMMAND --help` describes one. The exit status is 0 for success, 1 for a failure and 2 "
          "for\n"
          "bad usage; a measured command's own status is passed on.\n",
          out);
    return status;
}

// Otherwise a recording could take the number of standard error, and get the messages. A measured command
// still finds them closed, and printing to a closed standard output still fails.
static void hold_closed_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", (fd == STDERR_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC) < 0)
            return;
}

int main(int argc, char **argv) {
    hold_closed_descriptors();
    if (argc < 2) return help(stderr, EXIT_USAGE);
    const char *name = argv[1];
    if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help"))
        return finish_output(stdout, help(stdout, 0));
    if (!strcmp(name, "--version") || !strcmp(name, "version")) {
        printf("perfev %s\n", version_text());
        return finish_output(stdout, 0);
    }
    for (size_t i = 0; i < LENGTH(COMMANDS); i++)
        if (!strcmp(name, COMMANDS[i].name))
            return finish_output(stdout, COMMANDS[i].run(argc - 1, argv + 1));
    usage_error("there is no such command", name);
}
