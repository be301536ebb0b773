#include "comment.h"

#include "common/audit.h"
#include "common/clock.h"
#include "common/slurm/slurm_command.h"
#include "common/slurm/slurm_config.h"
#include "system_log.h"

#include <inttypes.h>
#include <string.h>

#define CONTROLLER_TIMEOUT 12.0
#define ACCOUNTING_TIMEOUT 120.0

enum {
    COLUMN_STATE,
    COLUMN_RESTARTS,
    COLUMN_COMMENT,
    COLUMN_ADMIN_COMMENT,
};

static void add_change(struct strings *argv, const char *key, const char *old, const char *token)
{
    AUTO_FREE char *merged = audit_merge(old, token);
    if (merged)
        strings_take(argv, text_format("%s=%s", key, merged));
}

int comment_update(const struct record *record, unsigned audit, const char *token)
{
    double deadline = clock_monotonic() + CONTROLLER_TIMEOUT;
    AUTO_SLURM_TABLE struct slurm_table job = {0};
    AUTO_FREE char *attempt = text_format("%u", record->attempt);
    if (slurm_table_read_job(&job, record->id, "State,RestartCnt,Comment,Admin_Comment",
                             deadline) != 1 ||
        !text_equal(job.rows[0].cells[COLUMN_RESTARTS], attempt) ||
        text_equal(job.rows[0].cells[COLUMN_STATE], "COMPLETING"))
        return -1;
    AUTO_STRINGS struct strings argv = {0};
    strings_split(&argv, "scontrol update", " ");
    strings_take(&argv, text_format("JobId=%s", record->id));
    if (audit & AUDIT_IN_COMMENT)
        add_change(&argv, "Comment", job.rows[0].cells[COLUMN_COMMENT], token);
    if (audit & AUDIT_IN_ADMIN_COMMENT)
        add_change(&argv, "AdminComment", job.rows[0].cells[COLUMN_ADMIN_COMMENT], token);
    AUTO_BUFFER struct buffer output = {0};
    struct error ignored;
    return slurm_command_run((const char *const *)argv.items, deadline, &output, &ignored);
}

void comment_update_final(const struct record *record, unsigned audit, const char *token)
{
    AUTO_FREE char *storage = slurm_config_value("AccountingStorageType");
    if (!audit || !record->started || !storage || !strstr(storage, "slurmdbd"))
        return;
    AUTO_FREE char *uid = text_format("%u", record->uid);
    AUTO_FREE char *started = text_format("%" PRIu64, record->started);
    AUTO_FREE char *where = text_format("%u", audit);
    AUTO_BUFFER struct buffer output = {0};
    struct error error;
    if (slurm_command_run(
            (const char *[]){FILE_TOKEN_PATH, record->id, uid, started, where, token, NULL},
            clock_monotonic() + ACCOUNTING_TIMEOUT, &output, &error) < 0) {
        error_prefix(&error, "the final token did not reach accounting");
        system_log(record, error.text);
    }
}
