// Putting text together, and keeping foreign text from being anything but text.
#include "cli.h"

enum { STRAY_BYTE = -1 };

void add_number(buffer *self, uint64_t number, unsigned base, size_t width, char fill) {
    char digits[32], *end = digits + sizeof digits, *start = end;
    memset(digits, fill, sizeof digits);
    do {
        *--start = "0123456789abcdef"[base == 16 ? number % 16 : number % 10];
        number = base == 16 ? number / 16 : number / 10;
    } while (number);
    if ((size_t)(end - start) < width) start = end - width;
    add_bytes(self, start, end - start);
}

// The UTF-8 character at text, or STRAY_BYTE. Sets len to its bytes.
static int32_t decode(const char *text, int *len) {
    static const int32_t SMALLEST[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    int wanted = *bytes < 0x80   ? 1
                 : *bytes < 0xc0 ? 0
                 : *bytes < 0xe0 ? 2
                 : *bytes < 0xf0 ? 3
                 : *bytes < 0xf8 ? 4
                                 : 0;
    int32_t code = wanted == 1 ? *bytes : *bytes & (0x7f >> wanted);
    *len = 1;
    for (int i = 1; i < wanted; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return STRAY_BYTE;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    if (!wanted || code < SMALLEST[wanted] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return STRAY_BYTE;
    *len = wanted;
    return code;
}

// Not a control character, a line separator, or one that turns the direction of writing.
static bool is_printable(int32_t code) {
    return (code >= ' ' && code < 0x7f) ||
           (code >= 0xa0 && (code < 0x2028 || code > 0x202e) && (code < 0x2066 || code > 0x2069));
}

// How many bytes at the start need no escape, as far as whole words tell. Nearly all text is so.
static size_t plain_words(const char *text, size_t len) {
    const uint64_t ONES = UINT64_MAX / 255;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= len; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        // A byte's top bit gets set if it is below a blank, above a tilde, or a backslash.
        if ((word | (word - ONES * ' ') | (word + ONES) | ((word ^ ONES * '\\') - ONES)) & ONES * 0x80) break;
    }
    return at;
}

int add_text(buffer *self, const char *text) {
    int columns = (int)plain_words(text, strlen(text));
    add_bytes(self, text, columns);
    text += columns;
    for (int len; *text; text += len) {
        for (len = 0; text[len] >= ' ' && text[len] < 0x7f && text[len] != '\\';) len++;
        // A name's own "\x" must not read as an escape.
        if (len || (is_printable(decode(text, &len)) && strncmp(text, "\\x", 2))) {
            add_bytes(self, text, len);
            columns += *text & 0x80 ? 1 : len;
            continue;
        }
        add_string(self, "\\x");
        add_number(self, (unsigned char)*text, 16, 2, '0');
        columns += 4, len = 1;
    }
    return columns;
}

// The text as add_text makes it, valid until the next call.
static const char *escaped(const char *text, int *columns) {
    static buffer last;
    last.len = 0;
    *columns = add_text(&last, text);
    add_bytes(&last, "", 1);
    return last.bytes;
}

int put_text(FILE *out, const char *text) {
    int columns;
    text = escaped(text, &columns);
    if (out) fputs(text, out);
    return columns;
}

void put_padded(FILE *out, const char *text, int columns) {
    int used = put_text(out, text);
    fprintf(out, " %*s", used < columns ? columns - used : 0, "");
}

void put_json(FILE *out, const char *text) {
    fputc('"', out);
    for (int len; *text; text += len) {
        int32_t code = decode(text, &len);
        if (code == '"' || code == '\\') fputc('\\', out);
        if (is_printable(code)) fwrite(text, 1, len, out);
        if (!is_printable(code)) fprintf(out, "\\u%04x", code == STRAY_BYTE ? 0xfffd : (unsigned)code);
    }
    fputc('"', out);
}

void put_csv(FILE *out, const char *text, const char *separator) {
    int columns;
    text = escaped(text, &columns);
    bool quoted = strstr(text, separator) || strchr(text, '"');
    if (quoted) fputc('"', out);
    // A spreadsheet would run it as a formula.
    bool is_negative = *text == '-' && text[1] && !text[1 + strspn(text + 1, "0123456789.")];
    if (*text && strchr("=+-@", *text) && !is_negative) fputc('\'', out);
    for (; *text; text++) *text == '"' ? fputs("\"\"", out) : fputc(*text, out);
    if (quoted) fputc('"', out);
}

void put_json_member(FILE *out, const char *key, const char *text) {
    fprintf(out, ",\"%s\":", key);
    put_json(out, text);
}
