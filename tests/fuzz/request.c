/*
 * The target for an agent's requests to root: a line is a packet. It takes in the plugin's source,
 * with checks in place of the controller, syslog and root's own files.
 */
#include "fuzz.h"

#define comment_update check_token
#define record_save_runtime_file check_runtime_file
#define system_log check_line
#include "../../plugin/monitor.c" // NOLINT(bugprone-suspicious-include)

#include <fcntl.h>

static unsigned controller_calls;

/* The monitor is never started, so these three only satisfy the linker. */
int background_fork(const char *name, int *keep, size_t count)
{
    (void)name, (void)keep, (void)count;
    abort();
}

void space_make_cache_dir(const struct record *record, const struct settings *settings)
{
    (void)record, (void)settings;
    abort();
}

int space_open_manager(struct space_manager *space, const struct settings *settings,
                       struct error *error)
{
    (void)space, (void)settings, (void)error;
    abort();
}

int check_token(const struct record *record, unsigned audit, const char *token)
{
    (void)record, (void)audit;
    REQUIRE(text_starts(token, "stage{") && strchr(token, '}') == token + strlen(token) - 1);
    REQUIRE(text_made_of(token, LOWER_LETTERS DIGITS "{}=,_.:/+-") &&
            strlen(token) <= AUDIT_COMMENT_LIMIT);
    /* The one more is the last, which waits for no interval here. */
    REQUIRE(++controller_calls <= MOST_PROMPT_UPDATES + 1);
    return 0;
}

void check_runtime_file(const struct record *record, const char *kind, const char *bytes,
                        size_t length)
{
    (void)record;
    REQUIRE(text_equal(kind, RUNTIME_FILE_SECRETS) ||
            (audit_is_token(bytes) && length == strlen(bytes)));
}

void check_line(const struct record *record, const char *text)
{
    (void)record;
    AUTO_FREE char *shown = text_printable(text);
    REQUIRE(!strpbrk(shown, "\n\r\x1b"));
}

static void find_no_caches(void *context, struct strings *owners)
{
    (void)context, (void)owners;
}

void fuzz_request(const struct buffer *input)
{
    int ends[2];
    struct settings settings;
    struct error error;
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    settings_init(&settings);
    struct monitor monitor = {
        .record = &RECORD_EMPTY, .audit = AUDIT_IN_COMMENT, .has_space = true, .channel = ends[0]};
    close(open("room", O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
    REQUIRE(space_manager_open(&monitor.space, "room", &settings,
                               &(struct space_manager_caches){find_no_caches}, &error) == 0);
    AUTO_STRINGS struct strings packets = {0};
    strings_split(&packets, input->data, "\n");
    controller_calls = 0;
    for (size_t i = 0; i < packets.count; i++) {
        const char *packet = packets.items[i];
        char reply[128] = "";
        serve(&monitor, *packet, packet + 1);
        /* An agent waits for these answers, and would take any other for one of them. */
        bool answered = recv(ends[1], reply, sizeof(reply) - 1, MSG_DONTWAIT) > 0;
        REQUIRE(answered == (*packet == REQUEST_SPACE || *packet == REQUEST_FLUSH));
        REQUIRE(monitor.space.reservation.amount.bytes <= RESERVATION_LARGEST);
    }
    show_token(&monitor);
    free(monitor.last_token);
    close(monitor.space.reservation.fd);
    close(ends[0]);
    close(ends[1]);
    settings_free(&settings);
}
